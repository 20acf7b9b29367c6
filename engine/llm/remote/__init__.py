"""Chat models behind an OpenAI-compatible endpoint."""

import logging
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import httpx
from pydantic import SecretStr

from antiphon.engine.errors import SetupError
from antiphon.engine.llm.remote.endpoint import Endpoint
from antiphon.engine.llm.remote.refusal import Refusal
from antiphon.engine.runtime.http import service_client
from antiphon.engine.settings import EngineSettings

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_endpoints(settings: EngineSettings) -> AsyncIterator[list[Endpoint]]:
    """The endpoint and its fallback, each loaded and tried."""
    # An endpoint that hangs must leave the fallback time to answer before the stage is given up.
    timeout_s = settings.stage_timeout_s / (3 if settings.llm_fallback_url else 1)
    headers = _headers(settings.llm_header)
    client = chat_client("--llm", settings.llm_url or "", settings.llm_api_key, timeout_s, headers)
    endpoints = [Endpoint(client, settings.llm_model, settings.llm_extra_body)]
    if settings.llm_fallback_url:
        # It may be another company's, so it gets none of the first one's keys, headers or fields.
        flag = "--llm-fallback"
        key = settings.llm_fallback_api_key
        client = chat_client(flag, settings.llm_fallback_url, key, settings.stage_timeout_s)
        endpoints.append(
            Endpoint(client, settings.llm_fallback_model, flag=flag, like=settings.llm_model)
        )
    async with AsyncExitStack() as stack:
        down = []
        for endpoint in endpoints:
            await stack.enter_async_context(aclosing(endpoint))
            try:
                await endpoint.start()
            except Refusal as refusal:
                down.append(f"cannot reach {endpoint}: {refusal}")
        if len(down) == len(endpoints):
            raise SetupError("; ".join(down) + "; start it or correct --llm-url")
        for problem in down:
            log.warning("%s; the other endpoint answers until it is back", problem)
        yield endpoints


def chat_client(
    flag: str,
    url: str,
    key: SecretStr | None,
    timeout_s: float,
    headers: Mapping[str, str] | None = None,
) -> httpx.AsyncClient:
    """`url` may name the server, its `/v1` or the route itself."""
    return service_client(flag, url.replace("/chat/completions", ""), key, timeout_s, headers)


def _headers(lines: SecretStr | None) -> dict[str, str]:
    headers = {}
    for line in filter(str.strip, lines.get_secret_value().splitlines() if lines else ()):
        header = re.fullmatch(r"([\w-]+):([ -~]*)", line.strip(), re.ASCII)
        if header is None:
            raise SetupError("--llm-header must have the form 'Name: value', in plain ASCII")
        headers[header[1]] = header[2].strip()
    return headers
