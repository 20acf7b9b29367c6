"""A server's addresses, and requests to it over HTTP."""

import ssl
from typing import Any
from urllib.parse import urlsplit

import httpx

from antiphon.clients.audio import OUTPUT_RATE, Samples, from_pcm16, resample
from antiphon.clients.errors import ConnectionFailed, ServerError

DEFAULT_URL = "ws://127.0.0.1:8000/v1/duplex"
KEY_REFUSED = "the server wants an API key, and none was given or it is wrong"

_SOCKET_SCHEMES = {"ws": "ws", "wss": "wss", "http": "ws", "https": "wss"}


def duplex_url(url: str) -> str:
    """The WebSocket address, given that address or just the server's."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in _SOCKET_SCHEMES and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConnectionFailed(f"{url} is not a server address such as {DEFAULT_URL}")
    # A path before /v1 is a reverse proxy's prefix.
    path = parts.path.rstrip("/")
    for suffix in ("/duplex", "/realtime", "/v1"):
        path = path.removesuffix(suffix)
    return parts._replace(scheme=_SOCKET_SCHEMES[parts.scheme], path=f"{path}/v1/duplex").geturl()


def address(url: str) -> str:
    """Host and port, for messages: the rest of a URL can hold secrets."""
    return urlsplit(url).netloc.rpartition("@")[2]


def is_local(url: str) -> bool:
    """A proxy named in the environment cannot reach this machine's own ports."""
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")


def authorization(api_key: str | None) -> dict[str, str]:
    key = (api_key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ConnectionFailed("the API key has characters that an HTTP header cannot carry")
    return {"Authorization": f"Bearer {key}"} if key else {}


async def synthesize(
    url: str,
    text: str,
    *,
    rate: int = OUTPUT_RATE,
    voice: str | None = None,
    api_key: str | None = None,
    timeout_s: float = 60,
    seed: int | None = None,
) -> Samples:
    """Has the server speak `text`, which makes a caller out of it when there is no recording."""
    body = {"model": "tts-1", "input": text, "voice": voice or "default", "response_format": "pcm"}
    seeded = {} if seed is None else {"seed": seed}
    try:
        reply = await post(url, "audio/speech", {**body, **seeded}, api_key, timeout_s)
    except ServerError as error:
        if error.code == "invalid_api_key":
            raise
        raise ServerError(f"the server would not voice the text: {error}", error.code) from None
    return resample(from_pcm16(reply.content), OUTPUT_RATE, rate)


async def post(
    url: str, route: str, body: dict[str, Any], api_key: str | None, timeout_s: float
) -> httpx.Response:
    """`route` is what follows /v1/. Raises `ClientError`."""
    parts = urlsplit(duplex_url(url))
    endpoint = parts._replace(
        scheme=parts.scheme.replace("ws", "http"), path=parts.path.removesuffix("duplex") + route
    ).geturl()
    # It trusts the same certificates as a call's WebSocket does.
    client = httpx.AsyncClient(
        timeout=timeout_s, trust_env=not is_local(url), verify=ssl.create_default_context()
    )
    try:
        async with client as http:
            reply = await http.post(endpoint, json=body, headers=authorization(api_key))
    except httpx.HTTPError as error:
        refused = type(error) is httpx.ConnectError and "SSL" not in str(error)
        cause = "is `antiphon serve` running?" if refused else repr(error)
        raise ConnectionFailed(f"cannot reach {address(url)}: {cause}") from error
    if reply.status_code == 401:
        raise ServerError(KEY_REFUSED, "invalid_api_key")
    if not reply.is_success:
        raise _refusal(reply)
    return reply


def _refusal(reply: httpx.Response) -> ServerError:
    try:
        error = reply.json()["error"]
        return ServerError(str(error["message"]), error.get("code"))
    except (ValueError, KeyError, TypeError):
        return ServerError(f"HTTP {reply.status_code}")
