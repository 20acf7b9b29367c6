"""Piper, the default voice."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antiphon.engine.backend import ModelFiles, load_in_thread
from antiphon.engine.compute import Compute
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.piper.files import RECIPE, voice_sources
from antiphon.engine.tts.piper.voice import load_piper
from antiphon.engine.tts.speaker import Speaker


@asynccontextmanager
async def open_backend(settings: EngineSettings, compute: Compute) -> AsyncIterator[Speaker]:
    yield await load_in_thread(load_piper, settings, settings.cache_dir, compute)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(source, RECIPE) for source in voice_sources(settings)]
