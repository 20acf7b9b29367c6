"""Chat models behind an OpenAI-compatible endpoint."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import anyio
from pydantic import SecretStr

from antiphon.engine.errors import SetupError
from antiphon.engine.llm.remote.endpoint import LOAD_S, Endpoint
from antiphon.engine.llm.remote.refusal import Refusal
from antiphon.engine.runtime.http import service_client
from antiphon.engine.settings import EngineSettings

log = logging.getLogger(__name__)

_ASK_AGAIN_S = 2


@asynccontextmanager
async def open_endpoints(settings: EngineSettings) -> AsyncIterator[list[Endpoint]]:
    """Opens the endpoint and any fallback, and sends each a request to see that it works."""
    # An endpoint that hangs must leave the fallback time to answer before the stage is given up.
    timeout_s = settings.stage_timeout_s / (3 if settings.llm_fallback_url else 1)
    headers = _headers(settings.llm_header)
    client = service_client(
        "--llm", settings.llm_url or "", settings.llm_api_key, timeout_s, headers
    )
    endpoints = [Endpoint(client, settings.llm_model, settings.llm_extra_body)]
    if settings.llm_fallback_url:
        # The fallback may be another company's, so it gets no key, header or field of the first.
        flag = "--llm-fallback"
        key = settings.llm_fallback_api_key
        client = service_client(flag, settings.llm_fallback_url, key, settings.stage_timeout_s)
        endpoints.append(
            Endpoint(client, settings.llm_fallback_model, flag=flag, like=settings.llm_model)
        )
    async with AsyncExitStack() as stack:
        for endpoint in endpoints:
            await stack.enter_async_context(aclosing(endpoint))
        await _start(endpoints)
        yield endpoints


async def _start(endpoints: list[Endpoint]) -> None:
    """Waits until one endpoint works. They may still be loading, if started with this server."""
    deadline = anyio.current_time() + LOAD_S
    announced = False
    while True:
        down = []
        loading = False
        for endpoint in endpoints:
            try:
                await endpoint.start()
            except Refusal as refusal:
                down.append(f"cannot reach {endpoint}: {refusal}")
                loading |= refusal.may_be_loading
        if len(down) < len(endpoints):
            break
        if not loading or anyio.current_time() >= deadline:
            raise SetupError("; ".join(down) + "; start it or correct --llm-url")
        if not announced:
            announced = True
            log.warning("%s; waiting up to %d s for it to start", "; ".join(down), LOAD_S)
        await anyio.sleep(_ASK_AGAIN_S)
    for problem in down:
        log.warning("%s; the other endpoint answers until it is back", problem)


def _headers(lines: SecretStr | None) -> dict[str, str]:
    headers = {}
    for line in filter(str.strip, lines.get_secret_value().splitlines() if lines else ()):
        header = re.fullmatch(r"([\w-]+):([ -~]*)", line.strip(), re.ASCII)
        if header is None:
            raise SetupError("--llm-header must have the form 'Name: value', in plain ASCII")
        headers[header[1]] = header[2].strip()
    return headers
