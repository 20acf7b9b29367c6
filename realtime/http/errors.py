"""Failures in the shape that OpenAI's clients expect."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import Receive, Scope, Send

from antiphon.realtime.errors import WireError
from antiphon.realtime.http.json_input import TooManyValues, read_json
from antiphon.realtime.http.socket import POLICY_VIOLATION

Model = TypeVar("Model", bound=BaseModel)


class ErrorResponse(JSONResponse):
    """Answers a request, or refuses a WebSocket's handshake."""

    def __init__(self, error: WireError) -> None:
        super().__init__({"error": error.fields()}, error.status)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        extensions = scope.get("extensions") or {}
        if scope["type"] == "websocket" and "websocket.http.response" not in extensions:
            # This ASGI server cannot answer a handshake with a body.
            await send({"type": "websocket.close", "code": POLICY_VIOLATION})
        else:
            await super().__call__(scope, receive, send)


async def answer_with_error(connection: HTTPConnection, error: Exception) -> Response:
    """The app's handler for any WireError that a route raises."""
    assert isinstance(error, WireError)
    return ErrorResponse(error)


def not_served(message: str, *paths: str) -> list[BaseRoute]:
    """Routes that OpenAI's clients know and this server lacks. One listed earlier still wins."""
    response = ErrorResponse(WireError("unsupported_route", message, status=404))
    return [kind(path, response) for path in paths for kind in (Route, WebSocketRoute)]


def validate(model: type[Model], data: bytes | Mapping[str, Any]) -> Model:
    """A JSON body or a form as `model`. Raises a WireError that names the first bad field."""
    try:
        return model.model_validate(_parsed(data) if isinstance(data, bytes) else data)
    except ValidationError as error:
        problem = error.errors()[0]
        param = str(problem["loc"][0]) if problem["loc"] else None
        reason = problem["msg"].removeprefix("Value error, ")
        raise WireError(None, f"{param or 'request body'}: {reason}", param) from None


def _parsed(body: bytes) -> Any:
    try:
        return read_json(body)
    except TooManyValues as limit:
        raise WireError(None, f"request body: it may hold {limit}") from None
    except ValueError as error:
        raise WireError(None, f"request body: Invalid JSON: {error}") from None
