"""The one error that a client is told of, over HTTP or in an event."""

_TYPES = {429: "rate_limit_error", 500: "server_error", 503: "server_error"}


class WireError(Exception):
    """`code` is OpenAI's name for the cause, if it has one, and `param` the field at fault.

    `status` is the HTTP status. On an open socket it decides only the error's `type`.
    """

    def __init__(
        self, code: str | None, message: str, param: str | None = None, status: int = 400
    ) -> None:
        super().__init__(message)
        self.code = code
        self.param = param
        self.status = status
        self.type = _TYPES.get(status, "invalid_request_error")

    def fields(self) -> dict[str, str | None]:
        """The `error` object, in the shape that OpenAI's clients expect."""
        return {"type": self.type, "code": self.code, "message": str(self), "param": self.param}
