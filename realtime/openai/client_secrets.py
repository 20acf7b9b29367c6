"""Short-lived keys for browsers. They are signed and not stored, so every replica honours them."""

import base64
import hmac
import json
import secrets
import time
import zlib
from contextlib import suppress
from typing import Any

import anyio
from pydantic import BaseModel, Field, SecretStr
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from antiphon.engine.session.history.items import new_id
from antiphon.realtime.http.errors import HttpError, error_response, validate
from antiphon.realtime.openai.dialect import Dialect
from antiphon.realtime.openai.errors import WireError
from antiphon.realtime.openai.session.state import SessionState

_PREFIX = "ek_"
# The secret travels in a header, and carries its session's fields.
_LONGEST_SECRET = 7000
_LARGEST_BODY = 2**19


class _Expiry(BaseModel):
    seconds: int = Field(600, ge=10, le=7200)


class _SecretRequest(BaseModel):
    expires_after: _Expiry = _Expiry()
    session: dict[str, Any] = {}


class ClientSecrets:
    """Owns the signing key: the API key, or a random one if the server has none."""

    def __init__(self, api_key: SecretStr | None) -> None:
        self._key = api_key.get_secret_value().encode() if api_key else secrets.token_bytes(32)

    def mint(self, expires_at: int, session: dict[str, Any]) -> str:
        claims = zlib.compress(json.dumps([expires_at, secrets.token_hex(8), session]).encode())
        payload = base64.urlsafe_b64encode(claims).decode().rstrip("=")
        return f"{_PREFIX}{payload}.{self._signature(payload)}"

    def redeem(self, secret: str, now: float) -> dict[str, Any] | None:
        """The session's fields, or None for a secret that is forged or has expired."""
        payload, _, signature = secret.removeprefix(_PREFIX).partition(".")
        if not hmac.compare_digest(signature.encode(), self._signature(payload).encode()):
            return None
        claims = zlib.decompress(base64.urlsafe_b64decode(payload + "=="))
        expires_at, _, session = json.loads(claims)
        return dict(session) if now < expires_at else None

    def _signature(self, payload: str) -> str:
        return hmac.new(self._key, b"client secret " + payload.encode(), "sha256").hexdigest()


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    timeout_s = request.app.state.settings.rest_timeout_s
    with anyio.move_on_after(timeout_s), suppress(ClientDisconnect):
        async for piece in request.stream():
            body += piece
            if len(body) > _LARGEST_BODY:
                raise HttpError(413, f"the request is larger than {_LARGEST_BODY} bytes")
        return bytes(body)
    raise HttpError(408, f"the request did not arrive within {timeout_s:g} s")


async def create_client_secret(request: Request) -> Response:
    state = request.app.state
    session = SessionState(new_id("sess"), state.stages, Dialect(), state.settings)
    try:
        wanted = validate(_SecretRequest, await _read_body(request) or b"{}")
        await session.update(wanted.session)
    except HttpError as refusal:
        return refusal.response
    except WireError as error:
        return error_response(400, str(error), param=error.param, code=error.code)
    expires_at = int(time.time()) + wanted.expires_after.seconds
    secret = state.client_secrets.mint(expires_at, wanted.session)
    if len(secret) > _LONGEST_SECRET:
        message = "the session is too large for a secret; send it in session.update instead"
        return error_response(400, message, param="session")
    return JSONResponse({"value": secret, "expires_at": expires_at, "session": session.shown()})
