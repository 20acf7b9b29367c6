"""NVIDIA's Parakeet TDT, with Whisper beside it for what Parakeet does badly or not at all."""

from pathlib import Path

from antiphon.engine.asr.parakeet.pairing import ParakeetWithWhisper
from antiphon.engine.asr.parakeet.recognizer import Parakeet
from antiphon.engine.asr.parakeet.runtime import Encoder, OnnxEncoder
from antiphon.engine.asr.whisper import recognizer as whisper
from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute
from antiphon.engine.runtime import hub
from antiphon.engine.runtime.gpu import require_device
from antiphon.engine.settings import EngineSettings

# For a GPU the encoder is not converted.
RECIPES = {"cpu": "parakeet-onnx-int8-1", "cuda": "parakeet-decoder-onnx-int8-1"}
CHECKPOINT_FILES = ("*.json", "model.safetensors")


def open_backend(settings: EngineSettings, compute: Compute) -> ParakeetWithWhisper:
    device = settings.asr_device or settings.device
    require_device(device)
    return ParakeetWithWhisper(
        load_parakeet(settings.asr, settings.cache_dir, compute, device),
        whisper.load_whisper(settings.whisper, settings.cache_dir, compute),
        saves_cpu=device == "cpu",
    )


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    helper = ModelFiles(settings.whisper, whisper.RECIPE)
    if (settings.asr_device or settings.device) == "cuda":
        return [ModelFiles(settings.asr, patterns=CHECKPOINT_FILES), helper]
    return [ModelFiles(settings.asr, RECIPES["cpu"]), helper]


def converted_parakeet(source: str, cache_dir: Path, device: str) -> Path:
    def convert(target: Path) -> None:
        checkpoint = hub.fetch(source, CHECKPOINT_FILES)
        converter = "antiphon.engine.asr.parakeet.convert"
        hub.run_converter(source, converter, checkpoint, target, device)

    return hub.converted(cache_dir, RECIPES[device], source, convert)


def load_parakeet(source: str, cache_dir: Path, compute: Compute, device: str = "cpu") -> Parakeet:
    folder = converted_parakeet(source, cache_dir, device)
    encoder: Encoder
    if device == "cpu":
        encoder = OnnxEncoder(folder, compute.threads)
    else:
        from antiphon.engine.asr.parakeet.torch_encoder import TorchEncoder

        encoder = TorchEncoder(hub.fetch(source, CHECKPOINT_FILES), device, compute.threads)
    return Parakeet(folder, encoder, compute)
