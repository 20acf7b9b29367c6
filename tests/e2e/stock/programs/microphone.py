"""Recordings at a microphone's pace, with silence between them."""

import asyncio
from pathlib import Path


class Microphone:
    def __init__(self, rate=24_000):
        self._size, self._unsent = rate // 10 * 2, b""

    def say(self, path):
        self._unsent += Path(path).read_bytes()

    async def feed(self, send):
        while True:
            chunk, self._unsent = self._unsent[: self._size], self._unsent[self._size :]
            await asyncio.gather(send(chunk.ljust(self._size, b"\0")), asyncio.sleep(0.1))
