"""Which loaded voice answers a request, and which of its wishes go unmet."""

from collections.abc import Sequence
from dataclasses import dataclass

from antiphon.engine.tts.speech import SpeechOptions
from antiphon.engine.tts.voice import Voice

# Stock clients always send one of these, so they mean "the default" and deserve no note.
_STOCK_NAMES = frozenset(
    {"default", "alloy", "ash", "ballad", "cedar", "coral", "echo", "fable"}
    | {"marin", "nova", "onyx", "sage", "shimmer", "verse"}
)
_STYLE_HINTS = ("instructions", "task_type", "ref_audio", "ref_text", "seed")


@dataclass(frozen=True)
class Casting:
    voice: Voice
    notes: tuple[str, ...]
    """One for each fallback. They never quote the request, so they are safe to log."""


def cast(voices: Sequence[Voice], options: SpeechOptions) -> Casting:
    name, notes = (options.voice or "default").lower(), []
    named = [voice for voice in voices if voice.name.lower() == name]
    fluent = [voice for voice in voices if _speaks(voice, options.language)]
    voice = (named or fluent or voices)[0]
    if not named and name not in _STOCK_NAMES:
        notes.append(f"voice is not loaded, using {voice.name}")
    if not _speaks(voice, options.language):
        notes.append(f"language ignored, the voice speaks {voice.language}")
    for hint in _STYLE_HINTS:
        value = getattr(options, hint)
        given = bool(value) if isinstance(value, str) else value is not None
        if given and hint not in voice.hints:
            notes.append(f"{hint} ignored, the voice cannot follow it")
    if options.speed != 1 and "speed" not in voice.hints:
        notes.append("speed ignored, the voice cannot follow it")
    return Casting(voice, tuple(notes))


def _speaks(voice: Voice, language: str | None) -> bool:
    if not language or language.lower() == "auto" or voice.language is None:
        return True
    code = _family(language)
    return _LANGUAGE_CODES.get(code, code) == _family(voice.language)


def _family(language: str) -> str:
    return language.lower().replace("-", "_").partition("_")[0]


_LANGUAGE_CODES = {
    "chinese": "zh",
    "english": "en",
    "french": "fr",
    "german": "de",
    "italian": "it",
    "japanese": "ja",
    "korean": "ko",
    "portuguese": "pt",
    "russian": "ru",
    "spanish": "es",
}
"""Clients written for Qwen3-TTS name the language instead of giving its code."""
