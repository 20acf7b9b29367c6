"""The models that a set of settings needs, and which of them are here. Never uses the network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import try_to_load_from_cache

from antiphon.engine.backend import ModelFiles
from antiphon.engine.forms.reader.weights import recipe
from antiphon.engine.loading.registry import CASCADE, built_in, choose_backends
from antiphon.engine.runtime import hub
from antiphon.engine.settings import PARAKEET, READER, WHISPER, EngineSettings
from antiphon.engine.tts.kokoro.files import KOKORO
from antiphon.engine.tts.piper.files import DEFAULT_VOICE
from antiphon.engine.workers.environments import MINICPMO, MOSHI, QWEN3_TTS, find_python

_FACTS = {
    WHISPER: ("0.3 GB", "Apache-2.0"),
    PARAKEET: ("2.5 GB", "CC-BY-4.0"),
    "HuggingFaceTB/SmolLM2-360M-Instruct": ("0.7 GB", "Apache-2.0"),
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": ("3.4 GB", "Apache-2.0"),
    "HuggingFaceTB/SmolLM3-3B": ("6.2 GB", "Apache-2.0"),
    READER: ("0.09 GB", "Apache-2.0"),
    DEFAULT_VOICE: ("0.06 GB", "MIT; its phonemizer GPL-3.0-or-later"),
    KOKORO: ("0.09 GB", "Apache-2.0; its phonemizer GPL-3.0-or-later"),
    "Qwen/Qwen3-ASR-0.6B-hf": ("~2 GB", "Apache-2.0"),
    "Qwen/Qwen3-4B-Instruct-2507": ("~8 GB", "Apache-2.0"),
    "Qwen/Qwen3-TTS-12Hz-1.7B-CustomVoice": ("~4.5 GB", "Apache-2.0"),
    "openbmb/MiniCPM-o-4_5": ("~20 GB", "Apache-2.0"),
    "kyutai/moshiko-pytorch-bf16": ("~16 GB", "CC-BY-4.0"),
    "nvidia/personaplex-7b-v1": ("~17 GB", "NVIDIA Open Model; gated"),
}
"""The download's size and the licence, for the models that profiles name."""


@dataclass(frozen=True)
class Model:
    stage: str
    source: str
    size: str
    licence: str
    present: bool


def backends_in_use(settings: EngineSettings) -> Iterator[tuple[str, str, Sequence[ModelFiles]]]:
    """Each stage that a built-in back end serves, with that back end's name and models."""
    chosen = choose_backends(settings)
    replying = ("llm", chosen.llm) if chosen.duplex == CASCADE else ("duplex", chosen.duplex)
    for stage, name in (("asr", chosen.asr), replying, ("tts", chosen.tts)):
        if module := built_in(stage, name):
            yield stage, name, module.model_files(settings)


def models_of(settings: EngineSettings) -> list[Model]:
    models = []
    for stage, _, needed in backends_in_use(settings):
        for files in needed:
            size, licence = _FACTS.get(files.source, ("", ""))
            present = _present(files, settings.cache_dir)
            models.append(Model(stage, files.source, size, licence, present))
        if stage == "llm":
            present = _present(ModelFiles(settings.reader, recipe()), settings.cache_dir)
            models.append(Model("reader", settings.reader, *_FACTS[READER], present))
    return models


def worker_pythons(settings: EngineSettings) -> list[str]:
    """The interpreters of the workers that these settings start. Raises SetupError if one lacks."""
    chosen = choose_backends(settings)
    cache_dir = settings.cache_dir
    pythons = []
    if chosen.tts == "qwen3":
        pythons.append(find_python(settings.tts_python, "--tts-python", cache_dir, QWEN3_TTS))
    if own := {"minicpmo": MINICPMO, "moshi": MOSHI, "personaplex": MOSHI}.get(chosen.duplex):
        pythons.append(find_python(settings.duplex_python, "--duplex-python", cache_dir, own))
    return pythons


def _present(files: ModelFiles, cache_dir: Path) -> bool:
    if Path(files.source).expanduser().exists():
        return True
    if files.recipe:
        return hub.cache_entry(cache_dir, files.recipe, files.source).is_dir()
    try:
        # Moshi's repository has no config.json.
        found = [
            try_to_load_from_cache(files.source, name, revision=files.revision)
            for name in ("config.json", "model.safetensors")
        ]
    except ValueError:
        return False
    return any(any(Path(f).parent.glob("*.safetensors")) for f in found if isinstance(f, str))
