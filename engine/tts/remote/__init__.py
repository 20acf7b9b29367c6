"""Speech from an OpenAI-compatible service."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx

from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute
from antiphon.engine.runtime.audio_service import AudioService, open_service
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.reference import read_reference
from antiphon.engine.tts.remote.requests import OpenAi, SpeechApi, VllmOmni
from antiphon.engine.tts.remote.voice import RemoteVoice
from antiphon.engine.tts.speaker import Speaker
from antiphon.engine.tts.speech import SpeechOptions


@asynccontextmanager
async def open_backend(settings: EngineSettings, compute: Compute) -> AsyncIterator[Speaker]:
    names = dict.fromkeys([settings.voice, *settings.voices])
    defaults = SpeechOptions()
    if settings.ref_audio:
        recording = await read_reference(settings.ref_audio, compute)
        defaults = SpeechOptions(ref_audio=recording, ref_text=settings.ref_text)
    elif settings.voice_design:
        defaults = SpeechOptions(task_type="VoiceDesign", instructions=settings.voice_design)
    async with open_service(
        "tts", settings.tts_url, settings.tts_model, settings.tts_api_key, settings.stage_timeout_s
    ) as service:
        api = await _api_of(service, settings.tts_api)
        rate = settings.tts_sample_rate
        voices = [RemoteVoice(service, name, rate, api=api, defaults=defaults) for name in names]
        yield Speaker(voices, settings)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return []


async def _api_of(service: AudioService, named: str | None) -> SpeechApi:
    """vLLM lists itself as the owner of its models."""
    if named == "openai":
        return OpenAi()
    try:
        card = dict((await service.client.get("models")).json()["data"][0])
    except (httpx.HTTPError, ValueError, LookupError, TypeError):
        # An endpoint need not list its models. If it is down, the first speech request says so.
        card = {}
    if named is None and card.get("owned_by") != "vllm":
        return OpenAi()
    return VllmOmni(f"{service.model} {card.get('id')} {card.get('root')}".lower())
