"""The data channel of the events, made to behave like a socket."""

from collections import deque

import anyio
from aiortc import RTCDataChannel
from starlette.websockets import WebSocketDisconnect

from antiphon.realtime.errors import WireError
from antiphon.realtime.http.journal import serialized
from antiphon.realtime.http.socket import BROKEN
from antiphon.realtime.openai.dialect import with_id
from antiphon.realtime.openai.errors import error_event

_MOST_UNREAD_BYTES = 8 * 2**20
_MESSAGE_OVERHEAD = 100
_MOST_UNSENT_BYTES = 2**20
_POLL_S = 0.02


class Channel:
    """Owns the messages that have arrived and are not yet read.

    aiortc neither holds a sender back nor waits for a slow reader, so both limits are kept here.
    `read` and `write` raise WebSocketDisconnect once the channel is closed or past a limit.
    """

    def __init__(self, channel: RTCDataChannel, write_timeout_s: float) -> None:
        self._channel = channel
        self._write_timeout_s = write_timeout_s
        self._unread: deque[str | bytes] = deque()
        self._unread_bytes = 0
        self._overrun = False
        self._changed = anyio.Event()
        channel.on("message", self._arrived)
        channel.on("close", lambda: self._changed.set())

    async def read(self) -> str | bytes:
        await anyio.lowlevel.checkpoint()
        while not self._unread:
            self._require_open()
            self._changed = anyio.Event()
            await self._changed.wait()
        message = self._unread.popleft()
        self._unread_bytes -= len(message) + _MESSAGE_OVERHEAD
        return message

    async def write(self, text: str) -> None:
        await self._wait_for_buffer(_MOST_UNSENT_BYTES)
        self._require_open()
        try:
            self._channel.send(text)
        except ValueError:
            message = "an event was left out, since it is larger than this data channel allows"
            self._channel.send(
                serialized(with_id(error_event(WireError("event_too_large", message))))
            )

    async def close(self, code: int, reason: str) -> None:
        """Only waits until the last events have left. The channel closes with its connection."""
        await self._wait_for_buffer(0)

    async def _wait_for_buffer(self, most_bytes: int) -> None:
        deadline = anyio.current_time() + self._write_timeout_s
        while self._channel.bufferedAmount > most_bytes:
            self._require_open()
            if anyio.current_time() > deadline:
                raise WebSocketDisconnect(BROKEN)
            await anyio.sleep(_POLL_S)

    def _require_open(self) -> None:
        if self._overrun or self._channel.readyState != "open":
            raise WebSocketDisconnect(BROKEN)

    def _arrived(self, message: str | bytes) -> None:
        self._unread_bytes += len(message) + _MESSAGE_OVERHEAD
        self._overrun |= self._unread_bytes > _MOST_UNREAD_BYTES
        if not self._overrun:
            self._unread.append(message)
        self._changed.set()
