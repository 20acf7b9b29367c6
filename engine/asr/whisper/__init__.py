"""Whisper on ONNX Runtime, the default recognizer."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antiphon.engine.asr.base import Recognizer
from antiphon.engine.asr.whisper.recognizer import RECIPE, load_whisper
from antiphon.engine.backend import ModelFiles, load_in_thread
from antiphon.engine.compute import Compute
from antiphon.engine.errors import SetupError
from antiphon.engine.settings import EngineSettings


@asynccontextmanager
async def open_backend(settings: EngineSettings, compute: Compute) -> AsyncIterator[Recognizer]:
    if settings.asr_device == "cuda":
        raise SetupError("Whisper runs on the CPU only. For a GPU, use Qwen3-ASR or --asr-url")
    yield await load_in_thread(load_whisper, settings.asr, settings.cache_dir, compute)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(settings.asr, RECIPE)]
