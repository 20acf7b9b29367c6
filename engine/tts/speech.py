"""The text-to-speech stage as its callers see it."""

from collections.abc import AsyncGenerator, AsyncIterable
from dataclasses import dataclass, field
from typing import Literal, Protocol

from antiphon.engine.audio.pcm import Samples
from antiphon.engine.compute import Due, at_once


@dataclass(frozen=True)
class SpeechOptions:
    voice: str | None = None
    speed: float = 1.0
    language: str | None = None
    instructions: str | None = None
    seed: int | None = None
    task_type: Literal["CustomVoice", "VoiceDesign", "Base"] | None = None
    ref_audio: Samples | None = field(default=None, compare=False)
    """A voice to clone, at 24 kHz."""
    ref_text: str | None = None
    pronunciations: tuple[tuple[str, str], ...] = ()
    """Written words, and what to say for each. They win over the operator's file."""
    language_over_voice: bool = False
    """A loaded voice of `language` speaks even if `voice` names one of another language."""


@dataclass(frozen=True)
class Word:
    """A piece of the original text, with the white space before it, and when it is spoken."""

    text: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class SpeechChunk:
    audio: Samples
    """At 24 kHz. Empty when the chunk only carries words that have no sound."""
    words: tuple[Word, ...] = ()
    """Timed from the start of the stream. A word comes no later than its first sample."""


class TextToSpeech(Protocol):
    def speak(
        self, text: str | AsyncIterable[str], options: SpeechOptions, due: Due = at_once
    ) -> AsyncGenerator[SpeechChunk]:
        """Speaks text that may still be arriving. The words, joined, are exactly the text.

        Work happens only while the caller awaits a chunk, so a slow reader holds back both the
        voice and the source of the text. Closing the generator stops the work.
        """
