"""What to ask of each kind of speech endpoint. Pure."""

import base64
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples
from antiphon.engine.audio.wav import wav_bytes
from antiphon.engine.language.codes import LANGUAGE_NAMES, language_code
from antiphon.engine.tts.speech import SpeechOptions

_ALL_HINTS = frozenset({"speed", "seed", "instructions", "task_type", "ref_audio", "ref_text"})
_QWEN_LANGUAGES = frozenset("zh en ja ko de fr ru pt es it".split())
_LONGEST_REFERENCE_S = 30
_LONGEST_INSTRUCTIONS = 500


class SpeechApi(Protocol):
    @property
    def hints(self) -> frozenset[str]: ...

    def fields(self, options: SpeechOptions, sample_rate: int) -> dict[str, Any]:
        """All but the model, the text and the voice. Those that are None are left out."""


class OpenAi:
    """OpenAI's request, and the extensions that were asked for. The reply is bare mono PCM."""

    hints = _ALL_HINTS

    def fields(self, options: SpeechOptions, sample_rate: int) -> dict[str, Any]:
        return {
            "response_format": "pcm",
            "sample_rate": sample_rate,
            "speed": None if options.speed == 1 else options.speed,
            "language": options.language,
            "instructions": options.instructions,
            "seed": options.seed,
            "task_type": options.task_type,
            "ref_audio": _data_url(options.ref_audio),
            "ref_text": options.ref_text,
        }


@dataclass(frozen=True)
class VllmOmni:
    """vLLM-Omni refuses any field that its model cannot follow.

    It takes no speed while streaming, and MOSS-TTS takes no sample rate. So the reply is asked
    for as WAV, whose header tells the model's own rate and channels.
    """

    checkpoint: str
    """The served model's name or path, in lower case. It may tell what the model can do."""

    @property
    def hints(self) -> frozenset[str]:
        clones = not any(kind in self.checkpoint for kind in ("customvoice", "voicedesign"))
        return _ALL_HINTS - ({"speed"} if clones else {"speed", "ref_audio", "ref_text"})

    def fields(self, options: SpeechOptions, sample_rate: int) -> dict[str, Any]:
        audio = options.ref_audio if "ref_audio" in self.hints else None
        task = options.task_type or ("VoiceDesign" if "voicedesign" in self.checkpoint else None)
        fields = {
            "response_format": "wav",
            "language": self._language(options.language),
            "instructions": (options.instructions or "")[:_LONGEST_INSTRUCTIONS] or None,
            "seed": None if options.seed is None else options.seed % 2**63,
            "task_type": task,
        }
        if audio is None or task not in (None, "Base"):
            return fields
        # It takes from 1 to 30 s. The words of a longer recording would not match what is sent.
        kept = np.pad(audio, (0, max(0, OUTPUT_RATE - len(audio))))
        kept = kept[: _LONGEST_REFERENCE_S * OUTPUT_RATE]
        text = (options.ref_text or "").strip() if len(kept) >= len(audio) else ""
        cloning = {"ref_text": text} if text else {"x_vector_only_mode": True}
        return fields | {"ref_audio": _data_url(kept)} | cloning

    def _language(self, language: str | None) -> str | None:
        """By name. For one that Qwen3-TTS would refuse, the model is left to tell from the text."""
        code = language_code(language or "")
        known = code in _QWEN_LANGUAGES or "moss" in self.checkpoint
        return LANGUAGE_NAMES.get(code) if known else None


def with_defaults(options: SpeechOptions, defaults: SpeechOptions) -> SpeechOptions:
    """The operator's recording or description, for a request that brings no voice of its own."""
    if options.ref_audio is not None or options.task_type not in (None, defaults.task_type):
        return options
    return replace(
        options,
        task_type=defaults.task_type,
        instructions=options.instructions or defaults.instructions,
        ref_audio=defaults.ref_audio,
        ref_text=defaults.ref_text,
    )


def _data_url(audio: Samples | None) -> str | None:
    if audio is None:
        return None
    return "data:audio/wav;base64," + base64.b64encode(wav_bytes(audio, OUTPUT_RATE)).decode()
