"""A WebSocket as the protocols use it: whole frames in, and text out within a time limit."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

import anyio
from starlette.websockets import WebSocket, WebSocketDisconnect

from antiphon.realtime.errors import WireError

NORMAL = 1000
GOING_AWAY = 1001
BROKEN = 1006
POLICY_VIOLATION = 1008
SERVER_ERROR = 1011
TRY_LATER = 1013

_CLOSE_CODES = {
    "server_shutdown": GOING_AWAY,
    "internal_error": SERVER_ERROR,
    "bad_message": POLICY_VIOLATION,
    "journal_overflow": POLICY_VIOLATION,
}


def close_code(end_reason: str) -> int:
    return _CLOSE_CODES.get(end_reason, NORMAL)


class Transport(Protocol):
    """A WebSocket or a WebRTC data channel.

    `read` and `write` raise WebSocketDisconnect once the client has gone or stopped reading.
    """

    async def read(self) -> str | bytes: ...

    async def write(self, text: str) -> None: ...

    async def close(self, code: int, reason: str) -> None: ...


class Socket:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._timeout_s: float = socket.app.state.settings.write_timeout_s

    async def read(self) -> str | bytes:
        # Frames that have piled up would otherwise be read with no turn for any other call.
        await anyio.lowlevel.checkpoint()
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect(message.get("code", BROKEN))
        frame: str | bytes = message.get("text") or message.get("bytes") or ""
        return frame

    async def write(self, text: str) -> None:
        with anyio.move_on_after(self._timeout_s), suppress(RuntimeError):
            return await self._socket.send_text(text)
        self._socket.app.state.metrics.errors.labels("write").inc()
        raise WebSocketDisconnect(BROKEN)

    async def close(self, code: int, reason: str) -> None:
        with anyio.move_on_after(self._timeout_s), suppress(RuntimeError, WebSocketDisconnect):
            await self._socket.close(code, reason)


async def refuse(socket: Transport, error: WireError) -> None:
    """Closes a socket whose call this error keeps from opening."""
    await socket.close(POLICY_VIOLATION if error.status == 400 else TRY_LATER, error.code or "")


async def pump(
    take_frame: Callable[[], Awaitable[None]], write_all: Callable[[], Awaitable[None]]
) -> None:
    """Reads frame after frame while `write_all` runs, until that returns or the client has gone."""

    async def read_all() -> None:
        with suppress(WebSocketDisconnect):
            while True:
                await take_frame()
        tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(read_all)
        with suppress(WebSocketDisconnect):
            await write_all()
        tasks.cancel_scope.cancel()


async def accept(websocket: WebSocket) -> Socket:
    """A browser that has offered subprotocols drops the socket unless one of them is chosen."""
    offered = websocket.scope.get("subprotocols", [])
    await websocket.accept("realtime" if "realtime" in offered else next(iter(offered), None))
    return Socket(websocket)
