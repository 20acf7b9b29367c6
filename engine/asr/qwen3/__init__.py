"""Qwen3-ASR on torch."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antiphon.engine.asr.base import Recognizer
from antiphon.engine.backend import ModelFiles, load_in_thread
from antiphon.engine.compute import Compute
from antiphon.engine.runtime.gpu import lanes_for, require_device
from antiphon.engine.settings import EngineSettings


@asynccontextmanager
async def open_backend(settings: EngineSettings, compute: Compute) -> AsyncIterator[Recognizer]:
    device = settings.asr_device or settings.device
    require_device(device)

    def load() -> Recognizer:
        from antiphon.engine.asr.qwen3.recognizer import load_qwen3_asr

        return load_qwen3_asr(settings.asr, compute, lanes, device)

    with lanes_for(device, compute) as lanes:
        yield await load_in_thread(load)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(settings.asr)]
