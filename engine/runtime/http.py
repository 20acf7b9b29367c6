"""The HTTP client of a remote stage."""

import re
from collections.abc import AsyncIterator, Mapping

import anyio
import httpx
from pydantic import SecretStr

from antiphon.engine.errors import SetupError

LONGEST_TEXT = 2**20
"""The most bytes that are kept of a body of text, or of one line of a stream."""


def service_client(
    flag: str,
    url: str,
    key: SecretStr | None,
    timeout_s: float,
    headers: Mapping[str, str] | None = None,
) -> httpx.AsyncClient:
    """`url` may name the server, its `/v1` or the chat route. `flag` is "--llm" or the like."""
    try:
        base = httpx.URL(url.replace("/chat/completions", "").rstrip("/"))
    except httpx.InvalidURL:
        base = httpx.URL()
    if base.scheme not in ("http", "https") or not base.host:
        raise SetupError(f"{flag}-url must be an address that starts with http:// or https://")
    token = key.get_secret_value().strip() if key else ""
    if not (token.isascii() and token.isprintable()):
        raise SetupError(f"{flag}-api-key holds characters that cannot be sent in a header")
    all_headers = httpx.Headers({"Authorization": f"Bearer {token}"} if token else {})
    all_headers.update(headers)
    return httpx.AsyncClient(
        # A query, such as Azure's api-version, has to follow each route's path.
        base_url=base.copy_with(path="/v1" if base.path == "/" else base.path, query=None),
        params=base.params,
        headers=all_headers,
        timeout=httpx.Timeout(timeout_s, connect=min(5, timeout_s)),
        limits=httpx.Limits(max_connections=None, keepalive_expiry=60),
    )


async def read_start(response: httpx.Response) -> bytes:
    """A streamed response's body, cut off at `LONGEST_TEXT`."""
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) >= LONGEST_TEXT:
            break
    return bytes(body[:LONGEST_TEXT])


async def read_lines(response: httpx.Response) -> AsyncIterator[str]:
    """The lines that are not empty. Raises httpx.DecodingError for one over `LONGEST_TEXT`."""
    rest = b""
    async for piece in response.aiter_bytes():
        *lines, rest = re.split(rb"[\r\n]+", rest + piece)
        if max(map(len, [*lines, rest])) > LONGEST_TEXT:
            raise httpx.DecodingError(f"a line is over {LONGEST_TEXT} bytes long")
        for line in lines:
            await anyio.lowlevel.checkpoint()
            yield line.decode("utf-8-sig", errors="replace")
    yield rest.decode(errors="replace")
