"""When the speech of a native duplex model becomes a reply.

Such a model decides for itself when to speak. These rules are asked after the turn table, when
that has nothing to do. They have no state: the first row whose condition holds is taken.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from antiphon.engine.turns.intent import Intent
from antiphon.engine.turns.signals import Decision

_STALE_S = 2.5
"""Speech that the caller has talked over for this long is no answer any more."""


@dataclass(frozen=True)
class NativeFacts:
    unanswered: Intent | None = None
    """What the finished turn that awaits an answer amounts to."""
    waiting_speech_s: float | None = None
    """How much the model has said that no response has taken. None if it has said nothing."""
    caller_has_floor: bool = False
    paused_on: Intent | None = None
    """What the caller's open utterance amounts to, if they have paused and it is transcribed."""


class ModelSpeech(Enum):
    """What becomes of the speech that the model has made so far."""

    KEEP = auto()
    DROP = auto()
    DROP_AND_MUTE = auto()
    """The model must also listen until the caller speaks again."""


class NativeRule(NamedTuple):
    reason: str
    applies: Callable[[NativeFacts], bool]
    speech: ModelSpeech
    decisions: tuple[Decision, ...]


def _unanswered(intent: Intent) -> Callable[[NativeFacts], bool]:
    return lambda facts: facts.unanswered is intent


def _speaks_in_pause(intent: Intent) -> Callable[[NativeFacts], bool]:
    return lambda facts: facts.waiting_speech_s is not None and facts.paused_on is intent


def _speaks_in_silence(facts: NativeFacts) -> bool:
    return facts.waiting_speech_s is not None and not facts.caller_has_floor


def _talked_over(facts: NativeFacts) -> bool:
    return (facts.waiting_speech_s or 0) > _STALE_S


D = Decision
M = ModelSpeech
# fmt: off
NATIVE_TABLE = [NativeRule(*row) for row in (
    ("stop",      _unanswered(Intent.STOP),  M.DROP_AND_MUTE, (D.CANCEL_QUEUED, D.STAY_SILENT)),
    ("no_speech", _unanswered(Intent.NOTHING),      M.DROP_AND_MUTE, (D.STAY_SILENT,)),
    ("model",     _speaks_in_silence,               M.KEEP,          (D.SPEAK,)),
    ("turn_over", _speaks_in_pause(Intent.STOP),    M.KEEP,          (D.END_TURN,)),
    ("model",     _speaks_in_pause(Intent.NOTHING), M.KEEP,          (D.DISMISS, D.SPEAK)),
    ("model",     _speaks_in_pause(Intent.REQUEST), M.KEEP,          (D.END_TURN, D.SPEAK)),
    ("stale",     _talked_over,                     M.DROP,          ()),
)]
# fmt: on


def native_rule(facts: NativeFacts) -> NativeRule | None:
    return next((rule for rule in NATIVE_TABLE if rule.applies(facts)), None)
