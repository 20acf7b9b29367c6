"""Failures in the shape that OpenAI's clients expect."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.responses import JSONResponse

from antiphon.realtime.http.json_input import TooManyValues, read_json

Model = TypeVar("Model", bound=BaseModel)


def error_response(
    status: int,
    message: str,
    *,
    type: str = "invalid_request_error",
    param: str | None = None,
    code: str | None = None,
) -> JSONResponse:
    error = {"message": message, "type": type, "param": param, "code": code}
    return JSONResponse({"error": error}, status)


class HttpError(Exception):
    """Raised by a handler to answer with a client error."""

    def __init__(
        self, status: int, message: str, *, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.response = error_response(status, message, param=param, code=code)


def validate(model: type[Model], data: bytes | Mapping[str, Any]) -> Model:
    """A JSON body or a form as `model`. Raises an HttpError that names the first bad field."""
    try:
        return model.model_validate(_parsed(data) if isinstance(data, bytes) else data)
    except ValidationError as error:
        problem = error.errors()[0]
        param = str(problem["loc"][0]) if problem["loc"] else None
        reason = problem["msg"].removeprefix("Value error, ")
        raise HttpError(400, f"{param or 'request body'}: {reason}", param=param) from None


def _parsed(body: bytes) -> Any:
    try:
        return read_json(body)
    except TooManyValues as limit:
        raise HttpError(400, f"request body: it may hold {limit}") from None
    except ValueError as error:
        raise HttpError(400, f"request body: Invalid JSON: {error}") from None
