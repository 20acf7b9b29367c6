"""Counts a replica's sockets, and bounds what their clients can make it hold."""

import math

import anyio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_UNREAD_BYTES = 64 * 2**20
_FRAME_OVERHEAD = 300
_POLICY = 1008


class Sockets:
    """ASGI middleware that owns the count of open sockets."""

    def __init__(self, app: ASGIApp) -> None:
        self.open = 0
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            return await self._app(scope, receive, send)
        self.open += 1
        try:
            await _serve_within_limit(self._app, scope, receive, send)
        finally:
            self.open -= 1


async def _serve_within_limit(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Ray reads a socket as fast as it is written to, into a queue with no limit."""
    arriving, unread = anyio.create_memory_object_stream[Message](math.inf)
    unread_bytes = 0

    async def take() -> Message:
        nonlocal unread_bytes
        message = await unread.receive()
        unread_bytes -= _size(message)
        return message

    async def read_ahead() -> None:
        nonlocal unread_bytes
        while unread_bytes <= MOST_UNREAD_BYTES:
            message = await receive()
            unread_bytes += _size(message)
            await arriving.send(message)
            if message["type"] == "websocket.disconnect":
                return
        tasks.cancel_scope.cancel()
        with anyio.CancelScope(shield=True):
            await send({"type": "websocket.close", "code": _POLICY, "reason": "input_backlog"})

    with arriving, unread:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read_ahead)
            await app(scope, take, send)
            tasks.cancel_scope.cancel()


def _size(message: Message) -> int:
    return _FRAME_OVERHEAD + len(message.get("text") or message.get("bytes") or "")
