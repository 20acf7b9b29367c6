"""An OpenAI-compatible audio endpoint, as the remote ASR and TTS stages use it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import httpx
from pydantic import SecretStr

from antiphon.engine.errors import SetupError, StageError


@dataclass(frozen=True)
class AudioService:
    stage: str
    """`asr` or `tts`, as in the names of its settings."""
    client: httpx.AsyncClient
    model: str | None

    @asynccontextmanager
    async def post(self, path: str, **request: Any) -> AsyncIterator[httpx.Response]:
        """A reply to stream. No failure quotes its body, which may echo a key or the caller."""
        try:
            async with self.client.stream("POST", path, **request) as response:
                if not response.is_success:
                    raise self._refusal(response.status_code)
                yield response
        except httpx.HTTPError as error:
            raise self._no_answer(error) from None

    async def check_reachable(self) -> None:
        """Any answer will do that does not refuse the key: an endpoint need not list its models."""
        try:
            status = (await self.client.get("models")).status_code
        except httpx.HTTPError as error:
            raise self._no_answer(error) from None
        if status in (401, 403):
            raise self._refusal(status)

    def _no_answer(self, error: httpx.HTTPError) -> StageError:
        return StageError(
            f"the {self.stage.upper()} endpoint did not answer ({type(error).__name__}); "
            f"start it or correct --{self.stage}-url"
        )

    def _refusal(self, status: int) -> StageError:
        return StageError(
            f"the {self.stage.upper()} endpoint answered HTTP {status}{self._remedy(status)}"
        )

    def _remedy(self, status: int) -> str:
        if status in (401, 403):
            return f"; set a valid key in ANTIPHON_{self.stage.upper()}_API_KEY"
        if status in (400, 404, 422):
            if self.stage == "asr":
                return "; check --asr-url and --asr-model"
            return "; check --tts-url, --voice and --tts-model, and whether it needs --ref-audio"
        return ""


@asynccontextmanager
async def open_service(
    stage: str, url: str | None, model: str | None, key: SecretStr | None, timeout_s: float
) -> AsyncIterator[AudioService]:
    """`url` may name the server, its `/v1` or the route itself."""
    try:
        base = httpx.URL((url or "").partition("/audio/")[0].rstrip("/"))
    except httpx.InvalidURL:
        base = httpx.URL()
    if base.scheme not in ("http", "https") or not base.host:
        raise SetupError(f"--{stage}-url must be an address that starts with http:// or https://")
    token = key.get_secret_value().strip() if key else ""
    if not (token.isascii() and token.isprintable()):
        raise SetupError(f"--{stage}-api-key holds characters that cannot be sent in a header")
    async with httpx.AsyncClient(
        base_url=base.join("v1") if base.path == "/" else base,
        headers={"Authorization": f"Bearer {token}"} if token else {},
        timeout=httpx.Timeout(timeout_s, connect=5),
        limits=httpx.Limits(max_connections=None, keepalive_expiry=60),
    ) as client:
        yield AudioService(stage, client, model)
