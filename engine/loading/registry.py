"""The built-in back ends, and which one the settings choose for each stage.

To add one, write a module with the two functions of `backend.BackendModule` and give it a row
in BUILT_IN. The cascade has no row: it is made of the other stages.
"""

import importlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from antiphon.engine.backend import BackendModule
from antiphon.engine.errors import SetupError
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.piper.files import is_piper_voice

CASCADE = "cascade"


@dataclass(frozen=True)
class Entry:
    stage: str
    name: str
    module: str
    """Its import path below `antiphon.engine`."""
    implied_by: Callable[[EngineSettings], object] = lambda settings: False
    """Whether other settings ask for this back end, when none is named."""


def _is_model(source: str, model_type: str, in_its_name: str) -> bool:
    """A folder tells its kind of model. A hub id is judged by its name, without the network."""
    try:
        config = json.loads((Path(source).expanduser() / "config.json").read_bytes())
        return bool(config["model_type"] == model_type)
    except (OSError, ValueError, KeyError, TypeError):
        return in_its_name in source.lower()


def _asr_is(model_type: str, in_its_name: str) -> Callable[[EngineSettings], bool]:
    return lambda settings: _is_model(settings.asr, model_type, in_its_name)


def _names_kokoro(settings: EngineSettings) -> bool:
    return any(_is_model(source, "style_text_to_speech_2", "kokoro") for source in settings.tts)


def _wants_kokoro(settings: EngineSettings) -> bool:
    """A profile may name Kokoro, and a Piper voice that the operator names wins over that."""
    voices = [name for name in (settings.voice, *settings.voices) if name != "default"]
    return _names_kokoro(settings) and not any(map(is_piper_voice, voices))


# A stage's first row is its default. Where the settings imply several rows, the last one wins.
BUILT_IN = (
    Entry("asr", "whisper", "asr.whisper.recognizer"),
    Entry("asr", "parakeet", "asr.parakeet", _asr_is("parakeet_tdt", "parakeet")),
    Entry("asr", "qwen3", "asr.qwen3", _asr_is("qwen3_asr", "qwen3-asr")),
    Entry("asr", "remote", "asr.remote.recognizer", lambda settings: settings.asr_url),
    Entry("llm", "onnx", "llm.onnx"),
    Entry("llm", "torch", "llm.torch", lambda settings: settings.device == "cuda"),
    Entry("tts", "piper", "tts.piper.voice"),
    Entry("tts", "hibari", "tts.hibari"),
    Entry("tts", "kokoro", "tts.kokoro.voice", _wants_kokoro),
    Entry("tts", "qwen3", "tts.qwen3.voice", lambda given: given.tts and not _names_kokoro(given)),
    Entry("tts", "remote", "tts.remote", lambda settings: settings.tts_url),
    Entry("duplex", "minicpmo", "duplex.minicpmo.model"),
    Entry("duplex", "moshi", "duplex.moshi.model"),
    Entry("duplex", "personaplex", "duplex.moshi.model"),
)


@dataclass(frozen=True)
class Backends:
    """For each stage, a built-in's name or a plugin's `package.module:factory`."""

    asr: str
    llm: str
    tts: str
    duplex: str


def choose_backends(settings: EngineSettings) -> Backends:
    return Backends(
        _choose("asr", settings.asr_backend, settings),
        _choose("llm", settings.llm_backend, settings),
        _choose("tts", settings.tts_backend, settings),
        _choose("duplex", settings.duplex_backend or CASCADE, settings),
    )


def built_in(stage: str, name: str) -> BackendModule | None:
    """Imports a built-in back end's module. Any other name gives None."""
    for entry in BUILT_IN:
        if entry.stage == stage and entry.name == name:
            return cast(BackendModule, importlib.import_module(f"antiphon.engine.{entry.module}"))
    return None


def _choose(stage: str, named: str | None, settings: EngineSettings) -> str:
    entries = [entry for entry in BUILT_IN if entry.stage == stage]
    if not named:
        implied = (entry for entry in reversed(entries) if entry.implied_by(settings))
        return next(implied, entries[0]).name
    names = [CASCADE] if stage == "duplex" else []
    names += [entry.name for entry in entries]
    if named not in names and ":" not in named:
        raise SetupError(
            f"--{stage}-backend is {named!r}, but must be {', '.join(names)} "
            "or package.module:factory"
        )
    return named
