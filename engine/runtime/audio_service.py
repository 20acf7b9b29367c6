"""An OpenAI-compatible audio endpoint, as the remote ASR and TTS stages use it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import httpx
from pydantic import SecretStr

from antiphon.engine.errors import StageError
from antiphon.engine.runtime.http import service_client


class BadRequest(StageError):
    """The endpoint will not take this request as it is."""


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
            async with self.client.stream("GET", "models") as response:
                status = response.status_code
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
        kind = BadRequest if status in (400, 422) else StageError
        return kind(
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
    address = (url or "").partition("/audio/")[0]
    async with service_client(f"--{stage}", address, key, timeout_s) as client:
        yield AudioService(stage, client, model)
