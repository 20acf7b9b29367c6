"""Failures whose message is one line, fit to show to a user."""


class ClientError(Exception):
    """The base of every failure that the client reports."""


class AudioError(ClientError):
    """A file or a sound device cannot be used."""


class ConnectionFailed(ClientError):
    """The server cannot be reached, or the call is over."""


class ServerError(ClientError):
    """The server refused a request. `code` is the protocol's name for why."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code
