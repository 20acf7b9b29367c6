"""uvicorn's WebSocket protocol, fitted to clients that send faster than they read."""

import asyncio
import logging
from typing import TYPE_CHECKING

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

if TYPE_CHECKING:
    from uvicorn._types import ASGIReceiveEvent

PING_S = 20.0
"""The time between pings, and the wait for each answer."""
LINGER_S = 10.0
"""How long a finished connection may take to deliver its last bytes."""
_READ_BYTES = 2**14


class CallProtocol(WebSocketsSansIOProtocol):
    _last_input_at = 0.0
    _linger: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # All the frames of one read are parsed at once, and asyncio's 256 KiB can hold 40,000.
        setattr(transport, "max_size", _READ_BYTES)  # noqa: B010

    def data_received(self, data: bytes) -> None:
        # On a slow line, one large message can take longer to arrive than a ping may wait.
        self._last_input_at = self.loop.time()
        super().data_received(data)

    def send_receive_event_to_app(self) -> None:
        # uvicorn stops reading after every message, which takes two system calls each time. It
        # is enough to stop when an earlier message is still waiting.
        if self.read_paused or not self.queue.empty():
            return super().send_receive_event_to_app()
        self.read_paused = True
        super().send_receive_event_to_app()
        self.read_paused = False
        return None

    async def receive(self) -> "ASGIReceiveEvent":
        message = await super().receive()
        self._last_input_at = self.loop.time()
        return message

    def keepalive_timeout(self) -> None:
        # Under back-pressure the answer to a ping waits behind unread audio, so a late answer
        # does not mean that the client has gone.
        if self.read_paused or self._last_input_at > self.loop.time() - PING_S:
            self.pong_timer = self.loop.call_later(PING_S, self.keepalive_timeout)
        else:
            super().keepalive_timeout()

    def shutdown(self) -> None:
        # uvicorn would answer an open handshake with a 500. The app is about to give it a 503.
        if self.handshake_complete:
            super().shutdown()

    async def run_asgi(self) -> None:
        await super().run_asgi()
        # Closing waits for the buffer to empty, which is never if the peer has stopped reading.
        if not self.disconnected:
            self._linger = self.loop.call_later(LINGER_S, self.transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._linger:
            self._linger.cancel()
        super().connection_lost(exc)


def is_servers_fault(record: logging.LogRecord) -> bool:
    """A log filter. uvicorn reports a client's malformed text frame with a traceback."""
    return not str(record.msg).startswith("Invalid UTF-8 sequence received")
