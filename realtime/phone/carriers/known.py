"""All that differs between the carriers: how each proves who it is, and what it must be told."""

import base64
import hmac
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from pydantic import SecretStr
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import HTTPConnection

from antiphon.realtime.settings import ServerSettings

Form = ImmutableMultiDict[str, str]


@dataclass(frozen=True)
class Carrier:
    name: str
    secret_setting: str
    is_genuine: Callable[[HTTPConnection, Form, str], bool]
    """Whether a webhook or a stream's handshake proves that its sender knows the secret."""
    stream_attributes: Mapping[str, str]
    """What the markup's `<Stream>` needs, besides its URL, for audio in both directions."""
    token_in_url: bool

    @property
    def path(self) -> str:
        return f"/v1/phone/{self.name}"

    def secret(self, settings: ServerSettings) -> str | None:
        secret: SecretStr | None = getattr(settings, self.secret_setting)
        return secret.get_secret_value() if secret else None

    def url(self, base: str, settings: ServerSettings, route: str = "", **query: str) -> str:
        """One of the carrier's routes on this server, with the proof that it needs in its URL."""
        if self.token_in_url and (secret := self.secret(settings)):
            query["token"] = secret
        return f"{base}{self.path}{route}" + (f"?{urlencode(query)}" if query else "")


def public_url(connection: HTTPConnection) -> str:
    """The server as the carrier knows it. Carriers stream only over TLS, whoever terminates it."""
    configured: str | None = connection.app.state.settings.public_url
    return (configured or f"https://{connection.headers.get('host', '')}").rstrip("/")


def _signed_by_twilio(connection: HTTPConnection, form: Form, auth_token: str) -> bool:
    """Twilio signs the URL that it asked for, followed by the form's sorted names and values."""
    offered = connection.headers.get("x-twilio-signature", "").encode()
    options = connection.headers.get("x-twilio-webhooks-signature-settings", "")
    # An account that has chosen a shared key signs with that, and says so in this header.
    shared_key: SecretStr | None = connection.app.state.settings.twilio_shared_key
    key = shared_key.get_secret_value() if options and shared_key else auth_token
    digest = "sha256" if "HMAC_SHA256" in options.upper() else "sha1"
    fields = "".join(name + value for name, value in sorted(set(form.multi_items())))
    for url in _urls_as_signed(connection):
        signature = hmac.digest(key.encode(), (url + fields).encode(), digest)
        if hmac.compare_digest(base64.b64encode(signature), offered):
            return True
    return False


def _urls_as_signed(connection: HTTPConnection) -> Iterator[str]:
    """The port may or may not be part of what was signed, and so may a trailing slash."""
    try:
        base = urlsplit(public_url(connection))
        bare_host = base.netloc.removesuffix(f":{base.port}")
        port = base.port or (443 if base.scheme == "https" else 80)
    except ValueError:
        return
    is_stream = connection.scope["type"] == "websocket"
    scheme = base.scheme.replace("http", "ws") if is_stream else base.scheme
    query = connection.scope["query_string"].decode("latin-1")
    for host in (bare_host, f"{bare_host}:{port}"):
        for slash in ("", "/"):
            url = f"{scheme}://{host}{base.path}{connection.scope['path']}{slash}"
            yield f"{url}?{query}" if query else url


def _has_telnyx_token(connection: HTTPConnection, form: Form, token: str) -> bool:
    """Call Control sends the token as a header. TeXML cannot, so there it is part of the URL."""
    header = connection.headers.get("x-telnyx-streaming-auth-token")
    offered = header or connection.query_params.get("token", "")
    return hmac.compare_digest(offered.encode(), token.encode())


TWILIO = Carrier("twilio", "twilio_auth_token", _signed_by_twilio, {}, token_in_url=False)
TELNYX = Carrier(
    "telnyx",
    "telnyx_token",
    _has_telnyx_token,
    {
        "codec": "PCMU",
        "bidirectionalMode": "rtp",
        "bidirectionalCodec": "PCMU",
        # Telnyx would otherwise answer a hang-up by connecting the caller anew.
        "enableReconnect": "false",
    },
    token_in_url=True,
)
CARRIERS = (TWILIO, TELNYX)
