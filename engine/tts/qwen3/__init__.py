"""Qwen3-TTS, in a worker process."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute
from antiphon.engine.runtime.gpu import require_device
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.qwen3.checkpoints import FILES
from antiphon.engine.tts.qwen3.voice import open_qwen3_tts
from antiphon.engine.tts.speaker import Speaker


@asynccontextmanager
async def open_backend(settings: EngineSettings, compute: Compute) -> AsyncIterator[Speaker]:
    require_device(settings.device)
    async with open_qwen3_tts(settings, compute) as speaker:
        yield speaker


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(source, patterns=FILES) for source in settings.tts]
