"""What a native duplex model provides: one that hears whole units and makes its own speech."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from antiphon.engine.audio.pcm import Samples


@dataclass(frozen=True)
class NativeInput:
    audio: Samples
    """Exactly one period, at 16 kHz."""
    force_listen: bool = False
    interrupt: bool = False
    """End the turn in progress for good, before deciding on this unit."""
    text: str = ""
    """What the caller has typed since the last unit."""


@dataclass(frozen=True)
class NativeOutput:
    listen: bool
    text: str = ""
    audio: Samples | None = None
    """At 24 kHz."""
    end_of_turn: bool = False


class NativeConversation(Protocol):
    async def step(self, unit: NativeInput) -> NativeOutput: ...


class NativeModel(Protocol):
    @property
    def period_s(self) -> float: ...

    def converse(
        self, instructions: str, ref_audio: Samples | None
    ) -> AbstractAsyncContextManager[NativeConversation]:
        """A conversation that knows nothing of any other. `ref_audio` is a voice, at 24 kHz.

        The context is left by cancellation, possibly in mid-step, when the call ends. After a
        step has raised it is left, and entered anew for the next unit.
        """
