"""Which loaded voice answers a request, and which of its wishes go unmet."""

from collections.abc import Sequence
from dataclasses import dataclass

from antiphon.engine.language.codes import language_code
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


def is_known_voice(voices: Sequence[Voice], name: str) -> bool:
    return name.lower() in _STOCK_NAMES | {voice.name.lower() for voice in voices}


def cast(voices: Sequence[Voice], options: SpeechOptions) -> Casting:
    name = (options.voice or "default").lower()
    notes = []
    # A task, or a recording to clone, says more about the voice than the name that comes with it.
    able = [voice for voice in voices if _fits_task(voice, options)] or voices
    named = [voice for voice in able if voice.name.lower() == name]
    fluent = [voice for voice in able if _speaks(voice, options.language)]
    # Of two voices of one language, the one of the region that was asked for comes first.
    region = (options.language or "").replace("-", "_").lower()
    fluent.sort(key=lambda voice: (voice.language or "").lower() != region)
    voice = (named or fluent or able)[0]
    if options.language_over_voice and fluent and not _speaks(voice, options.language):
        voice = fluent[0]
    if not named and name not in _STOCK_NAMES:
        loaded = any(other.name.lower() == name for other in voices)
        reason = "cannot do that task" if loaded else "is not loaded"
        notes.append(f"voice {reason}, using {voice.name}")
    if not _speaks(voice, options.language):
        notes.append(f"language ignored, the voice speaks {voice.language}")
    for hint in _STYLE_HINTS:
        value = getattr(options, hint)
        given = bool(value) if isinstance(value, str) else value is not None
        followed = _fits_task(voice, options) if hint == "task_type" else hint in voice.hints
        if given and not followed:
            notes.append(f"{hint} ignored, the voice cannot follow it")
    if options.speed != 1 and "speed" not in voice.hints:
        notes.append("speed ignored, the voice cannot follow it")
    return Casting(voice, tuple(notes))


def _fits_task(voice: Voice, options: SpeechOptions) -> bool:
    if options.task_type:
        return bool({"task_type", f"task_type={options.task_type}"} & voice.hints)
    return options.ref_audio is None or "ref_audio" in voice.hints


def _speaks(voice: Voice, language: str | None) -> bool:
    if not language or language.lower() == "auto" or voice.language is None:
        return True
    return language_code(language) == language_code(voice.language)
