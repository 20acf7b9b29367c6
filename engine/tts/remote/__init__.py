"""Speech from an OpenAI-compatible service."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute
from antiphon.engine.runtime.audio_service import open_service
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.remote.voice import RemoteVoice
from antiphon.engine.tts.speaker import Speaker


@asynccontextmanager
async def open_backend(settings: EngineSettings, compute: Compute) -> AsyncIterator[Speaker]:
    names = dict.fromkeys([settings.voice, *settings.voices])
    async with open_service(
        "tts", settings.tts_url, settings.tts_model, settings.tts_api_key, settings.stage_timeout_s
    ) as service:
        voices = [RemoteVoice(service, name, settings.tts_sample_rate) for name in names]
        yield Speaker(voices, settings)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return []
