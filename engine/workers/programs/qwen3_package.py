"""What is taken from the qwen-tts package: the weights, and the prompt that it builds."""

import importlib
import importlib.machinery
import importlib.util
import sys
import types
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor


@dataclass(frozen=True)
class Line:
    """What to say, and in which voice: a speaker, a description alone, or a clone prompt."""

    text: str
    language: str
    most_frames: int
    speaker: str | None = None
    instructions: str | None = None
    clone: Any = None


class Prompt(NamedTuple):
    """Embeddings, one in each row."""

    opening: Tensor
    trailing: Tensor
    """One is added to each frame: the text that the opening lacks. The last serves from then on."""


class _Built(BaseException):
    """Carries the prompt out of the package, past its own handlers."""


def prompt_for(model: Any, line: Line) -> Prompt:
    """The package offers only whole utterances, so it is stopped where it would begin one."""

    def stop(**given: Tensor) -> NoReturn:
        trailing = torch.cat([given["trailing_text_hidden"][0], given["tts_pad_embed"][0]])
        raise _Built(Prompt(given["inputs_embeds"][0], trailing))

    talker, words = model.model.talker, {"text": line.text, "language": line.language}
    talker.generate = stop
    try:
        if line.clone:
            model.generate_voice_clone(voice_clone_prompt=[line.clone], **words)
        elif line.speaker:
            model.generate_custom_voice(speaker=line.speaker, instruct=line.instructions, **words)
        else:
            model.generate_voice_design(instruct=line.instructions, **words)
    except _Built as built:
        prompt: Prompt = built.args[0]
    finally:
        del talker.generate
    return prompt


def load_model(folder: str, device: str, dtype: torch.dtype) -> Any:
    return import_qwen_tts().Qwen3TTSModel.from_pretrained(folder, device_map=device, dtype=dtype)


def import_qwen_tts() -> Any:
    """The package imports torchaudio for its 25 Hz codec alone, so that may well be absent."""
    if importlib.util.find_spec("qwen_tts") and not importlib.util.find_spec("torchaudio"):
        # transformers must have seen that it is absent before the empty modules appear.
        importlib.import_module("transformers.processing_utils")
        for name in ("torchaudio", "torchaudio.compliance", "torchaudio.compliance.kaldi"):
            sys.modules[name] = types.ModuleType(name)
            sys.modules[name].__spec__ = importlib.machinery.ModuleSpec(name, None)
    return importlib.import_module("qwen_tts")
