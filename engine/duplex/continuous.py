"""What a continuous duplex model provides: one that hears and speaks in every frame of a call.

Unlike a `NativeModel`, it has no turns. It never says that it is listening or has finished: while
it listens, its audio is silence.
"""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from antiphon.engine.audio.pcm import Samples


@dataclass(frozen=True)
class Frame:
    audio: Samples
    """One period, at 24 kHz."""
    text: str = ""
    """The piece of a word that the model wrote in this frame, with any space before it."""


class FrameStream(Protocol):
    async def step(self, audio: Samples, muted: bool) -> Frame:
        """Hears one period, at 24 kHz. When `muted`, the model must keep silent in this frame."""


class ContinuousModel(Protocol):
    @property
    def period_s(self) -> float: ...

    def stream(
        self, instructions: str, ref_audio: Samples | None
    ) -> AbstractAsyncContextManager[FrameStream]:
        """A call that knows nothing of any other. It is entered and left as `converse` is."""
