"""Counts a replica's sockets, and bounds what their clients can make it hold."""

import math

import anyio
from anyio.abc import ObjectSendStream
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
            await _Backlog(receive, send).serve(self._app, scope)
        finally:
            self.open -= 1


class _Backlog:
    """Ray reads a socket as fast as it is written to, into a queue with no limit."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send
        self._unread_bytes = 0

    async def serve(self, app: ASGIApp, scope: Scope) -> None:
        arriving, unread = anyio.create_memory_object_stream[Message](math.inf)

        async def receive() -> Message:
            message = await unread.receive()
            self._unread_bytes -= _size(message)
            return message

        with arriving, unread:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._read_ahead, arriving, tasks.cancel_scope)
                await app(scope, receive, self._send)
                tasks.cancel_scope.cancel()

    async def _read_ahead(
        self, arriving: ObjectSendStream[Message], app: anyio.CancelScope
    ) -> None:
        while self._unread_bytes <= MOST_UNREAD_BYTES:
            message = await self._receive()
            self._unread_bytes += _size(message)
            await arriving.send(message)
            if message["type"] == "websocket.disconnect":
                return
        app.cancel()
        with anyio.CancelScope(shield=True):
            await self._send(
                {"type": "websocket.close", "code": _POLICY, "reason": "input_backlog"}
            )


def _size(message: Message) -> int:
    return _FRAME_OVERHEAD + len(message.get("text") or message.get("bytes") or "")
