"""The queue between a peer, which must never wait, and a socket, which may."""

import json
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import anyio

from antiphon.realtime.http.socket import Socket, pump

_BACKED_UP_BYTES = 2**20


class _Close(NamedTuple):
    code: int
    reason: str


class Outbox:
    """Owns the messages that a socket has yet to take.

    It needs no limit of its own. Audio is queued at the pace of playback, a socket that stays full
    is dropped, and a client's requests are not read while their answers are backed up.
    """

    def __init__(self) -> None:
        self._texts: deque[str] = deque()
        self._bytes = 0
        self._close: _Close | None = None
        self._filled = anyio.Event()
        self._emptied = anyio.Event()

    def put(self, message: Mapping[str, Any]) -> None:
        if self._close is None:
            self._texts.append(json.dumps(message, separators=(",", ":")))
            self._bytes += len(self._texts[-1])
            self._filled.set()

    def close(self, code: int, reason: str) -> None:
        """The socket closes once it has taken all that is queued."""
        self._close = self._close or _Close(code, reason)
        self._filled.set()

    async def exchange(
        self, socket: Socket, receive: Callable[[str | bytes], Awaitable[None]]
    ) -> None:
        """Writes to the socket and passes its frames to `receive`, until either side closes."""

        async def take_frame() -> None:
            if self._bytes > _BACKED_UP_BYTES:
                self._emptied = anyio.Event()
                await self._emptied.wait()
            await receive(await socket.read())

        await pump(take_frame, lambda: self._write(socket))

    async def _write(self, socket: Socket) -> None:
        while self._texts or self._close is None:
            if self._texts:
                text = self._texts.popleft()
                self._bytes -= len(text)
                await socket.write(text)
            else:
                self._emptied.set()
                self._filled = anyio.Event()
                await self._filled.wait()
        await socket.close(self._close.code, self._close.reason)
