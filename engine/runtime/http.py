"""The HTTP client of a remote stage."""

from collections.abc import Mapping

import httpx
from pydantic import SecretStr

from antiphon.engine.errors import SetupError


def service_client(
    flag: str,
    url: str,
    key: SecretStr | None,
    timeout_s: float,
    headers: Mapping[str, str] | None = None,
) -> httpx.AsyncClient:
    """`flag` starts the names of the stage's settings. A `url` with no path gets `/v1`."""
    try:
        base = httpx.URL(url.rstrip("/"))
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
