"""The models that a set of settings needs, and which of them are here. Never uses the network."""

from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import try_to_load_from_cache

from antiphon.engine import hub
from antiphon.engine.asr.whisper import RECIPE as WHISPER_RECIPE
from antiphon.engine.backends import choose_backends
from antiphon.engine.llm.onnx_runtime import RECIPE as ONNX_RECIPE
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts import piper_files

_FACTS = {
    "openai/whisper-base": ("0.3 GB", "Apache-2.0"),
    "HuggingFaceTB/SmolLM2-360M-Instruct": ("0.7 GB", "Apache-2.0"),
    piper_files.DEFAULT_VOICE: ("0.06 GB", "MIT; its phonemizer GPL-3.0-or-later"),
    "Qwen/Qwen3-ASR-0.6B-hf": ("~2 GB", "Apache-2.0"),
    "Qwen/Qwen3-4B-Instruct-2507": ("~8 GB", "Apache-2.0"),
    "Qwen/Qwen3-TTS-12Hz-1.7B-CustomVoice": ("~4.5 GB", "Apache-2.0"),
    "openbmb/MiniCPM-o-4_5": ("~20 GB", "Apache-2.0"),
}
"""The download's size and the licence, for the models that profiles name."""


@dataclass(frozen=True)
class Model:
    stage: str
    source: str
    size: str
    licence: str
    present: bool


def models_of(settings: EngineSettings) -> list[Model]:
    chosen = choose_backends(settings)
    needed: list[tuple[str, str, str | None]] = []
    if chosen.asr in ("whisper", "qwen3"):
        needed.append(("asr", settings.asr, WHISPER_RECIPE if chosen.asr == "whisper" else None))
    if chosen.duplex == "minicpmo":
        needed.append(("duplex", settings.duplex, None))
    if chosen.duplex == "cascade" and chosen.llm in ("onnx", "torch"):
        needed.append(("llm", settings.llm, ONNX_RECIPE if chosen.llm == "onnx" else None))
    if chosen.tts == "qwen3":
        needed += [("tts", source, None) for source in settings.tts]
    if chosen.tts == "piper":
        needed += [("tts", v, piper_files.RECIPE) for v in piper_files.voice_sources(settings)]
    return [
        Model(stage, source, *_FACTS.get(source, ("", "")), _present(source, recipe, settings))
        for stage, source, recipe in needed
    ]


def _present(source: str, recipe: str | None, settings: EngineSettings) -> bool:
    if Path(source).expanduser().exists():
        return True
    if recipe:
        return hub.cache_entry(settings.cache_dir, recipe, source).is_dir()
    revision = settings.duplex_revision if source == settings.duplex else None
    try:
        config = try_to_load_from_cache(source, "config.json", revision=revision)
    except ValueError:
        return False
    return isinstance(config, str) and any(Path(config).parent.glob("*.safetensors"))
