"""Which back end the settings choose for each stage: a built-in's name, or an import path."""

import json
from dataclasses import dataclass
from pathlib import Path

from antiphon.engine.errors import SetupError
from antiphon.engine.settings import EngineSettings


@dataclass(frozen=True)
class Backends:
    asr: str
    llm: str
    tts: str
    duplex: str


def choose_backends(settings: EngineSettings) -> Backends:
    asr = "remote" if settings.asr_url else "qwen3" if _is_qwen3_asr(settings.asr) else "whisper"
    llm = "torch" if settings.device == "cuda" else "onnx"
    tts = "remote" if settings.tts_url else "qwen3" if settings.tts else "piper"
    return Backends(
        _known("asr", settings.asr_backend or asr, "whisper", "qwen3", "remote"),
        _known("llm", settings.llm_backend or llm, "onnx", "torch"),
        _known("tts", settings.tts_backend or tts, "piper", "qwen3", "remote"),
        _known("duplex", settings.duplex_backend, "cascade", "minicpmo"),
    )


def _known(stage: str, name: str, *built_in: str) -> str:
    if name not in built_in and ":" not in name:
        raise SetupError(
            f"--{stage}-backend is {name!r}, but must be {', '.join(built_in)} "
            "or package.module:factory"
        )
    return name


def _is_qwen3_asr(source: str) -> bool:
    try:
        config = json.loads((Path(source).expanduser() / "config.json").read_bytes())
        return bool(config["model_type"] == "qwen3_asr")
    except (OSError, ValueError, KeyError, TypeError):
        return "qwen3-asr" in source.lower()
