"""A caller that costs little, so that hundreds fit beside the server, and that can misbehave."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import numpy as np
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from antiphon.clients.audio import Samples, to_base64
from tests.doubles.stages import tones

RATE, CHUNK_S = 24_000, 0.2
"""Not the engine's own rate, so the resampler works too."""
GA, DUPLEX = "/v1/realtime", "/v1/realtime?duplex=1"
AUDIO, DONE = "response.output_audio.delta", "response.done"
_PATIENCE_S = 60


def appends(audio: Samples) -> list[str]:
    size = round(CHUNK_S * RATE)
    chunks = (to_base64(audio[start : start + size]) for start in range(0, len(audio), size))
    return [json.dumps({"type": "input_audio_buffer.append", "audio": each}) for each in chunks]


QUESTION = appends(tones("tell me the weather and then the time", RATE))
ROOM_NOISE = appends(np.random.default_rng(0).normal(0, 0.002, RATE).astype(np.float32))
"""One second of it."""


class ServerFull(Exception):
    pass


class Line:
    def __init__(self, socket: ClientConnection) -> None:
        self.socket = socket
        self.seen: Counter[str] = Counter()
        self.outcomes: Counter[str] = Counter()
        self.errors: list[str] = []
        self._news = asyncio.Event()

    async def send(self, kind: str, **fields: Any) -> None:
        # If the server has hung up, `until` will say why.
        with suppress(ConnectionClosed):
            await self.socket.send(json.dumps({"type": kind, **fields}))

    async def pour(self, frames: list[str]) -> None:
        """Sends as fast as the server will take."""
        for frame in frames:
            await self.socket.send(frame)

    async def configure(self, **turn_taking: Any) -> None:
        """The answer also shows that the server has dealt with all that was sent before."""
        count = self.seen["session.updated"]
        session = {"sample_rate_hz": RATE, "turn_taking": turn_taking}
        await self.send("session.update", session=session)
        await self.until("session.updated", count + 1)

    async def until(self, kind: str, count: int = 1) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_S):
                while self.seen[kind] < count and not self.errors:
                    self._news.clear()
                    await self._news.wait()
        if "resource_exhausted" in self.errors:
            raise ServerFull
        if self.seen[kind] < count:
            raise RuntimeError(f"no {kind} came; errors {self.errors}, events {dict(self.seen)}")

    async def listen(self) -> None:
        with suppress(ConnectionClosed):
            async for frame in self.socket:
                event = json.loads(frame)
                self.seen[event["type"]] += 1
                if event["type"] == DONE:
                    self.outcomes[event["response"]["status"]] += 1
                elif event["type"] == "error":
                    self.errors.append(event["error"]["code"])
                self._news.set()


@asynccontextmanager
async def open_line(url: str) -> AsyncIterator[Line]:
    options = {"proxy": None, "compression": None, "ping_interval": None, "max_size": None}
    async with connect(url, open_timeout=_PATIENCE_S, **options) as socket:
        line = Line(socket)
        listening = asyncio.create_task(line.listen())
        try:
            yield line
        finally:
            listening.cancel()
