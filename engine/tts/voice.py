"""What a TTS back end provides: a talker that makes frames, and a code2wav that sounds them.

A frame is whatever the two halves agree on: codec tokens, a place in a latent sequence, or a
block of samples from a remote service. The speaker only counts frames and groups them in chunks.
"""

from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from antiphon.engine.audio.pcm import Samples
from antiphon.engine.compute import Due
from antiphon.engine.tts.speech import SpeechOptions

Frame = TypeVar("Frame")


@dataclass(frozen=True)
class Framing:
    """How long a back end's frames last, and the chunk sizes that suit it."""

    frame_s: float
    smallest: int
    steady: int


class Segment(Protocol[Frame]):
    """One clause being spoken."""

    @property
    def word_starts(self) -> Sequence[float]:
        """Seconds to the start of each word, then to the end of the last. May be estimates."""

    def talk(self) -> AsyncGenerator[Frame]:
        """The frames, one at a time."""

    async def code2wav(self, frames: Sequence[Frame]) -> Samples:
        """The samples of exactly these frames, which follow those of the call before."""


class Voice(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def language(self) -> str | None:
        """A code such as `en_US`, or None for a voice that speaks many languages."""

    @property
    def hints(self) -> frozenset[str]:
        """The fields of SpeechOptions that it follows, beside voice and language.

        A voice that performs one task type only lists it as, say, `task_type=Base`.
        """

    @property
    def sample_rate(self) -> int: ...

    @property
    def framing(self) -> Framing: ...

    def open(
        self, words: Sequence[str], options: SpeechOptions, due: Due
    ) -> AbstractAsyncContextManager[Segment[Any]]:
        """Starts on a clause, already in spoken form. Leaving the context stops the work."""
