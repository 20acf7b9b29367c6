"""The models that a set of settings needs, and which of them are here. Never uses the network."""

from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import try_to_load_from_cache

from antiphon.engine.backend import ModelFiles
from antiphon.engine.loading.registry import CASCADE, built_in, choose_backends
from antiphon.engine.runtime import hub
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.piper.files import DEFAULT_VOICE

_FACTS = {
    "openai/whisper-base": ("0.3 GB", "Apache-2.0"),
    "HuggingFaceTB/SmolLM2-360M-Instruct": ("0.7 GB", "Apache-2.0"),
    DEFAULT_VOICE: ("0.06 GB", "MIT; its phonemizer GPL-3.0-or-later"),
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
    replying = ("llm", chosen.llm) if chosen.duplex == CASCADE else ("duplex", chosen.duplex)
    models = []
    for stage, name in (("asr", chosen.asr), replying, ("tts", chosen.tts)):
        package = built_in(stage, name)
        for files in package.model_files(settings) if package else ():
            size, licence = _FACTS.get(files.source, ("", ""))
            present = _present(files, settings.cache_dir)
            models.append(Model(stage, files.source, size, licence, present))
    return models


def _present(files: ModelFiles, cache_dir: Path) -> bool:
    if Path(files.source).expanduser().exists():
        return True
    if files.recipe:
        return hub.cache_entry(cache_dir, files.recipe, files.source).is_dir()
    try:
        config = try_to_load_from_cache(files.source, "config.json", revision=files.revision)
    except ValueError:
        return False
    return isinstance(config, str) and any(Path(config).parent.glob("*.safetensors"))
