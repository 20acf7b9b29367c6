"""What an ASR back end provides."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Protocol, Self

from antiphon.engine.asr.word_times import TimedWord
from antiphon.engine.audio.levels import levelled
from antiphon.engine.audio.pcm import Samples
from antiphon.engine.compute import Due


@dataclass(frozen=True)
class TranscribeOptions:
    language: str | None = None
    """An ISO 639-1 code. None asks for detection."""
    prompt: str | None = None
    previous: str = ""
    """What was said just before this audio, for models that read better with context."""
    guess: str = ""
    """What the start of this audio was taken to say. It may save time, and changes no result."""
    word_times: bool = False
    """Asks for `Recognition.words`. A recognizer that cannot tell leaves them out."""
    languages: tuple[str, ...] = ()
    """Without `language`, detection chooses among these. Empty allows any."""
    expected_language: str | None = None
    """What detection falls back on in doubt: the language that the speaker has used so far."""
    hints: tuple[str, ...] = ()
    """Single words that may well be said. Unlike `prompt`, nobody asked for them by name."""
    partial: bool = False
    """The speaker is still talking, and all this audio will be transcribed again."""

    @classmethod
    def among(
        cls, languages: Sequence[str], prompt: str | None = None, keywords: Sequence[str] = ()
    ) -> Self:
        """One language is simply that language, and none, or "auto", asks for detection."""
        # Whisper reads the end of a prompt that is too long, so the keywords go last.
        prompt = "\n".join(filter(None, (prompt, ", ".join(keywords)))) or None
        named = tuple(each for each in languages if each and each.lower() != "auto")
        return cls(named[0], prompt) if len(named) == 1 else cls(None, prompt, languages=named)

    @property
    def possible_languages(self) -> tuple[str, ...]:
        """Empty if any is possible."""
        return (self.language,) if self.language else self.languages

    def context(self, most_previous: int = 400) -> str:
        """The prompt, then the end of what was said before."""
        return f"{self.prompt or ''}\n{self.previous[-most_previous:]}".strip()


@dataclass(frozen=True)
class Recognition:
    """Text that a recognizer heard, or one piece of it."""

    text: str
    language: str | None = None
    confidence: float = 1.0
    words: tuple[TimedWord, ...] = ()
    """The words of `text`, timed from the start of the audio."""
    rough: bool = False
    """A quicker model than the final transcript's made this, so none of it is to be relied on."""


class PostProcessor:
    """Cleans one audio chunk's raw deltas. This default changes nothing."""

    language: str | None = None
    """The language that the raw output named, if it did."""

    def push(self, delta: str) -> str:
        return delta

    def flush(self) -> str:
        return ""


class Recognizer(Protocol):
    @property
    def post_processor(self) -> type[PostProcessor]: ...

    def check(self, options: TranscribeOptions) -> None:
        """Raises InvalidInput for options that the model cannot follow."""

    def decode(
        self, audio: Samples, options: TranscribeOptions, due: Due
    ) -> AsyncGenerator[Recognition]:
        """Raw deltas for one chunk of 16 kHz audio, of at most 30 s."""


async def clean_deltas(
    recognizer: Recognizer, audio: Samples, options: TranscribeOptions, due: Due
) -> AsyncGenerator[Recognition]:
    """One chunk's deltas, through a fresh post-processor. Some may be empty."""
    cleaner = recognizer.post_processor()
    last = Recognition("")
    async with aclosing(recognizer.decode(levelled(audio), options, due)) as deltas:
        async for last in deltas:
            text = cleaner.push(last.text)
            yield replace(last, text=text, language=last.language or cleaner.language)
    text = cleaner.flush()
    yield replace(last, text=text, language=last.language or cleaner.language, words=())


async def recognize(
    recognizer: Recognizer, audio: Samples, options: TranscribeOptions, due: Due
) -> Recognition:
    """One chunk's whole text."""
    deltas = [delta async for delta in clean_deltas(recognizer, audio, options, due)]
    text = "".join(delta.text for delta in deltas).strip()
    words = tuple(word for delta in deltas for word in delta.words)
    return replace(deltas[-1], text=text, words=words)
