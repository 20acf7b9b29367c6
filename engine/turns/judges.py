"""The two judgements of turn-taking that a user's own model can make.

One judge serves all calls, so it keeps nothing of any. Its method runs on the event loop, and is
cancelled when the caller's speech has moved on. It returns None to leave a case to the built-in
rules, which also decide if it fails or is late.
"""

from dataclasses import dataclass
from typing import Protocol

from antiphon.engine.audio.pcm import Samples
from antiphon.engine.compute import Due
from antiphon.engine.llm.base import Message
from antiphon.engine.turns.overlap import Overlap
from antiphon.engine.turns.signals import Floor

__all__ = ["EndOfTurnJudge", "Overlap", "OverlapJudge", "Situation"]


@dataclass(frozen=True)
class Situation:
    """The caller's open utterance, and the call around it."""

    audio: Samples
    """Its latest speech, of at most 18 s, at 16 kHz."""
    text: str
    settled: bool
    """`text` covers every sound so far."""
    language: str | None
    floor: Floor
    """The state of the reply."""
    history: tuple[Message, ...]
    due: Due
    """For `Compute.run`."""


class EndOfTurnJudge(Protocol):
    async def judge_pause(self, situation: Situation) -> float | None:
        """The seconds of silence after these words that end the turn. Asked once for each pause."""


class OverlapJudge(Protocol):
    async def judge_overlap(self, situation: Situation) -> Overlap | None:
        """What a sound over a reply means. Asked as it begins, and again with each transcript."""
