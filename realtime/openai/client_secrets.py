"""Short-lived keys for browsers. They are signed and not stored, so every replica honours them."""

import base64
import hmac
import json
import secrets
import time
import zlib
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, SecretStr
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from antiphon.engine.session.history.items import new_id
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.bodies import read_body
from antiphon.realtime.http.errors import validate
from antiphon.realtime.openai.dialect import Dialect
from antiphon.realtime.openai.session.state import SessionState

_PREFIX = "ek_"
# The secret travels in a header, and carries its session's fields.
_LONGEST_SECRET = 7000


class _Expiry(BaseModel):
    seconds: int = Field(600, ge=10, le=7200)


class _SecretRequest(BaseModel):
    expires_after: _Expiry = _Expiry()
    session: dict[str, Any] = {}


class _BetaSecret(BaseModel):
    # The route for transcription sessions has another name for it.
    expires_after: _Expiry = Field(
        _Expiry(), validation_alias=AliasChoices("expires_after", "expires_at")
    )


class _BetaSessionRequest(BaseModel, extra="allow"):
    client_secret: _BetaSecret = _BetaSecret()


class ClientSecrets:
    """Owns the signing key: the API key, or a random one if the server has none."""

    def __init__(self, api_key: SecretStr | None, random_key: str | None = None) -> None:
        key = api_key.get_secret_value() if api_key else random_key or secrets.token_urlsafe(32)
        self._key = key.encode()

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


async def create_client_secret(request: Request) -> Response:
    wanted = validate(_SecretRequest, await read_body(request) or b"{}")
    secret, session = await _issue(request, wanted.expires_after, wanted.session, Dialect())
    return JSONResponse(secret | {"session": session})


async def create_beta_session(request: Request) -> Response:
    """The beta's form of the same: the body is the session, and the secret is a field of it."""
    wanted = validate(_BetaSessionRequest, await read_body(request) or b"{}")
    fields = dict(wanted.model_extra or {})
    if request.url.path.endswith("/transcription_sessions"):
        fields["type"] = "transcription"
    beta = Dialect(beta_names=True, flat_session=True)
    secret, session = await _issue(request, wanted.client_secret.expires_after, fields, beta)
    return JSONResponse(session | {"client_secret": secret})


async def _issue(
    request: Request, expiry: _Expiry, fields: dict[str, Any], dialect: Dialect
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The secret with its expiry, and the session that it would open."""
    app = request.app.state
    state = SessionState(new_id("sess"), app.stages, app.settings, app.switchboard.agents)
    await state.update(fields)
    expires_at = int(time.time()) + expiry.seconds
    secret = app.client_secrets.mint(expires_at, fields)
    if len(secret) > _LONGEST_SECRET:
        message = "the session is too large for a secret; send it in session.update instead"
        raise WireError(None, message, "session")
    return {"value": secret, "expires_at": expires_at}, state.shown(dialect)
