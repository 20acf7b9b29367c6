"""Routes that OpenAI's clients know and this server lacks. They get an error that says so."""

from dataclasses import dataclass

from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import Receive, Scope, Send

from antiphon.realtime.http.errors import error_response
from antiphon.realtime.http.socket import deny


@dataclass(frozen=True)
class _NotServed:
    message: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = error_response(404, self.message, code="unsupported_route")
        await deny(scope, receive, send, response)


def not_served(message: str, *paths: str) -> list[BaseRoute]:
    """For HTTP and WebSocket alike. A route that is listed earlier still wins."""
    return [kind(path, _NotServed(message)) for path in paths for kind in (Route, WebSocketRoute)]
