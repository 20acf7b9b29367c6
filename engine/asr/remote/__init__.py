"""Recognition by an OpenAI-compatible service."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antiphon.engine.asr.base import Recognizer
from antiphon.engine.asr.remote.recognizer import RemoteRecognizer
from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute
from antiphon.engine.runtime.audio_service import open_service
from antiphon.engine.settings import EngineSettings


@asynccontextmanager
async def open_backend(settings: EngineSettings, compute: Compute) -> AsyncIterator[Recognizer]:
    async with open_service(
        "asr", settings.asr_url, settings.asr_model, settings.asr_api_key, settings.stage_timeout_s
    ) as service:
        yield RemoteRecognizer(service)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return []
