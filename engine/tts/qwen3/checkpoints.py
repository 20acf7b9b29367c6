"""What a set of Qwen3-TTS checkpoints can do, read from their configs before any is loaded."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from antiphon.engine.errors import SetupError
from antiphon.engine.runtime import hub

_TASKS = {"custom_voice": "CustomVoice", "voice_design": "VoiceDesign", "base": "Base"}
FILES = ("*.json", "*.txt", "*.safetensors")


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    task: str
    speakers: tuple[str, ...]
    languages: tuple[str, ...]
    """Lower-case names."""
    follows_instructions: bool


def find_checkpoints(sources: Sequence[str]) -> dict[str, Checkpoint]:
    """By task type. Blocks, and downloads on first use."""
    if not sources:
        raise SetupError("name a checkpoint, such as --tts Qwen/Qwen3-TTS-12Hz-1.7B-CustomVoice")
    checkpoints = {each.task: each for each in map(_read, sources)}
    if len(checkpoints) < len(sources):
        raise SetupError("--tts takes at most one checkpoint of each task type")
    if "VoiceDesign" in checkpoints and "Base" not in checkpoints:
        raise SetupError(
            "a designed voice is kept from clause to clause by cloning it, which takes a Base "
            f"checkpoint too: --tts {','.join(sources)},Qwen/Qwen3-TTS-12Hz-1.7B-Base"
        )
    return checkpoints


def _read(source: str) -> Checkpoint:
    folder = hub.fetch(source, FILES)
    try:
        config = json.loads((folder / "config.json").read_bytes())
        talker = config["talker_config"]
        if "12hz" not in config["tokenizer_type"]:
            raise ValueError("it has another codec")
        return Checkpoint(
            folder.absolute(),
            _TASKS[config["tts_model_type"]],
            tuple(talker["spk_id"] or ()),
            tuple(name for name in talker["codec_language_id"] if "dialect" not in name),
            follows_instructions=config["tts_model_size"] != "0b6",
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SetupError(f"{source} is not a Qwen3-TTS 12Hz checkpoint ({error!r})") from error
