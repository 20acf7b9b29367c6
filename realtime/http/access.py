"""Decides who gets in: by host, by origin, by key, and by whether the server is ready."""

import hmac
import time
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from antiphon.realtime.errors import WireError
from antiphon.realtime.http.errors import ErrorResponse
from antiphon.realtime.settings import ServerSettings, is_loopback
from antiphon.realtime.telemetry import logs

_KEY_PROTOCOL = "openai-insecure-api-key."
_CALL_PATHS = ("/v1/realtime", "/v1/realtime/calls", "/v1/duplex", "/v1/live/sessions")


class Access:
    """ASGI middleware that turns a request away before any route sees it."""

    def __init__(
        self, app: ASGIApp, settings: ServerSettings, self_guarded: Collection[str]
    ) -> None:
        """The routes at the `self_guarded` paths check another proof in place of the key."""
        self._self_guarded = self_guarded
        self._app = app
        self._settings = settings
        self._key = settings.api_key.get_secret_value() if settings.api_key else None
        self._origins = {origin.rstrip("/").lower() for origin in settings.allow_origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == "/health":
            return await self._app(scope, receive, send)
        connection = HTTPConnection(scope)
        if (denial := self._denial(connection)) is None:
            logs.traceparent.set(connection.headers.get("traceparent", ""))
            return await self._app(scope, receive, send)
        connection.app.state.metrics.refusals.labels(denial.code).inc()
        response = ErrorResponse(denial)
        if denial.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return await response(scope, receive, send)

    def _denial(self, connection: HTTPConnection) -> WireError | None:
        path = connection.scope["path"]
        switchboard = connection.app.state.switchboard
        # A carrier that comes through a tunnel names the tunnel's host, and proves who it is.
        if not (
            path in self._self_guarded or self._host_allowed(connection.headers.get("host", ""))
        ):
            message = "this Host is not allowed; see --allow-hosts"
            return WireError("foreign_host", message, status=403)
        if connection.scope["type"] == "http" and (path == "/" or path.startswith("/static/")):
            return None
        if not self._origin_allowed(connection):
            message = "this Origin is not allowed; see --allow-origins"
            return WireError("foreign_origin", message, status=403)
        if path not in self._self_guarded and not self._authorized(connection):
            message = "the API key is missing, wrong or expired"
            return WireError("invalid_api_key", message, status=401)
        if path == "/metrics":
            return None
        if switchboard is None:
            return WireError(
                "loading",
                "the models are still loading; wait until /health answers 200",
                status=503,
            )
        if switchboard.draining and not _steers_a_call(connection):
            return WireError("draining", "the server is shutting down", status=503)
        return None

    def _host_allowed(self, host: str) -> bool:
        """Stops DNS rebinding, in which a hostile site points its own name at 127.0.0.1."""
        if self._key or not is_loopback(self._settings.host):
            return True
        name = (host.rpartition(":")[0] if host.rpartition(":")[2].isdigit() else host).lower()
        return is_loopback(name) or name in map(str.lower, self._settings.allow_hosts)

    def _origin_allowed(self, connection: HTTPConnection) -> bool:
        origin = connection.headers.get("origin", "").lower()
        if not origin or origin in self._origins or "*" in self._origins:
            return True
        try:
            return urlsplit(origin).netloc == connection.headers.get("host", "").lower()
        except ValueError:
            return False

    def _authorized(self, connection: HTTPConnection) -> bool:
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        offered = [token.strip()] if scheme.lower() == "bearer" else []
        protocols = connection.scope.get("subprotocols", ())
        offered += [p.removeprefix(_KEY_PROTOCOL) for p in protocols if p.startswith(_KEY_PROTOCOL)]
        for key in offered:
            if self._key and hmac.compare_digest(key.encode(), self._key.encode()):
                return True
            if _opens_a_call(connection):
                session = connection.app.state.client_secrets.redeem(key, time.time())
                if session is not None:
                    connection.scope["client_secret_session"] = session
                    return True
        return self._key is None


def _steers_a_call(connection: HTTPConnection) -> bool:
    """A sideband, a hang-up or a transfer. The calls that a drain waits for may need them."""
    path: str = connection.scope["path"]
    if connection.scope["type"] == "websocket":
        return path in ("/v1/realtime", "/v1/duplex") and "call_id" in connection.query_params
    return path.endswith(("/hangup", "/refer", "/status"))


def _opens_a_call(connection: HTTPConnection) -> bool:
    """That is all that a client secret may do. It must not reach another caller's call."""
    return connection.scope["path"] in _CALL_PATHS and "call_id" not in connection.query_params
