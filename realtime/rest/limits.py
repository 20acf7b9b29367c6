"""What every request that runs a model gets: a slot, size and time limits, and cancellation."""

import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from antiphon.engine.errors import InvalidInput, StageError
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.errors import ErrorResponse
from antiphon.realtime.settings import RestSettings

log = logging.getLogger(__name__)

Handler = Callable[[Request], AbstractAsyncContextManager[Response]]
"""Its context stays open while the response is sent, and closes whatever was feeding it."""


class LimitedRoute:
    """An ASGI app around a handler."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state = scope["app"].state
        settings: RestSettings = state.settings
        with state.board.changing() as others:
            in_progress = state.rest_requests + sum(each.rest_requests for each in others)
            admitted = in_progress < settings.max_rest_requests
            state.rest_requests += admitted
        if not admitted:
            message = f"the server is busy with its limit of {settings.max_rest_requests} requests"
            busy = ErrorResponse(WireError("server_busy", message, status=429))
            busy.headers["Retry-After"] = "1"
            await busy(scope, receive, send)
            return
        try:
            client = _Client(receive, send, settings)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(client.cancel_on_disconnect, tasks.cancel_scope)
                await self._answer(Request(scope, client.receive), client)
                tasks.cancel_scope.cancel()
        finally:
            state.rest_requests -= 1
            state.board.post()

    async def _answer(self, request: Request, client: "_Client") -> None:
        try:
            client.check_size(int(request.headers.get("content-length", 0)))
            async with self._handler(request) as response:
                await response(request.scope, _never, client.send)
        except ClientDisconnect:
            pass
        except Exception as error:
            failure = ErrorResponse(_for_client(error))
            # Once the status has gone, leaving the body unfinished makes the server drop the
            # connection, which is the only way left to tell the client.
            if not client.answered:
                await failure(request.scope, _never, client.send)


def _for_client(error: Exception) -> WireError:
    if isinstance(error, WireError):
        return error
    if isinstance(error, InvalidInput):
        return WireError(None, str(error))
    log.error("a REST request failed", exc_info=error)
    message = str(error) if isinstance(error, StageError) else "the server failed; see its log"
    return WireError(None, message, status=500)


async def _never() -> Message:
    """Keeps a response from listening for the disconnect, which is watched for here."""
    await anyio.sleep_forever()
    raise AssertionError


class _Client:
    """One request's two channels, bounded in size and time."""

    def __init__(self, receive: Receive, send: Send, settings: RestSettings) -> None:
        self._receive = receive
        self._send = send
        self._settings = settings
        self._upload_deadline = anyio.current_time() + settings.rest_timeout_s
        self._uploaded = anyio.Event()
        self._size = 0
        self.answered = False

    def check_size(self, size: int) -> None:
        if size > self._settings.max_upload_mb * 2**20:
            message = f"the request is larger than {self._settings.max_upload_mb:g} MiB"
            raise WireError("request_too_large", message, status=413)

    async def receive(self) -> Message:
        with anyio.CancelScope(deadline=self._upload_deadline):
            message = await self._receive()
            self._size += len(message.get("body", b""))
            self.check_size(self._size)
            if not message.get("more_body"):
                self._uploaded.set()
            return message
        raise WireError(
            None, f"the upload took over {self._settings.rest_timeout_s:g} seconds", status=408
        )

    async def send(self, message: Message) -> None:
        self.answered = True
        with anyio.move_on_after(self._settings.rest_timeout_s):
            return await self._send(message)
        raise ClientDisconnect

    async def cancel_on_disconnect(self, work: anyio.CancelScope) -> None:
        await self._uploaded.wait()
        while (await self._receive())["type"] != "http.disconnect":
            pass
        work.cancel()
