"""Qwen3-ASR on torch."""

from antiphon.engine.asr.base import Recognizer
from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute
from antiphon.engine.runtime.gpu import require_device
from antiphon.engine.settings import EngineSettings


def open_backend(settings: EngineSettings, compute: Compute) -> Recognizer:
    device = settings.asr_device or settings.device
    require_device(device)
    from antiphon.engine.asr.qwen3.recognizer import load_qwen3_asr

    return load_qwen3_asr(settings.asr, compute, device)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(settings.asr)]
