"""What the runner tells the turn policy at each step, and what the policy can decide."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from antiphon.engine.audio.pcm import Samples


@dataclass(frozen=True)
class Heard:
    """The caller's open utterance."""

    speaking: bool
    quiet_s: float
    length_s: float
    read_s: float
    """How many seconds of the utterance have been transcribed."""
    text: str
    confidence: float
    settled: bool
    """`text` covers every sound so far."""
    recent_audio: Callable[[], Samples]
    failed: bool = False
    """The recognizer failed on some of it, so `text` may lack words."""
    language: str | None = None


class OnInterruption(Enum):
    YIELD = auto()
    SPEAK_ON = auto()
    """The caller's turn is heard and committed, but only the client can cancel the reply."""
    DEFER = auto()
    """The turn waits for the reply to end."""


@dataclass(frozen=True)
class Floor:
    """The assistant's side of the call."""

    replying: bool = False
    """A response is open, or its audio is still playing."""
    on_interruption: OnInterruption = OnInterruption.YIELD
    question_ends_in_s: float = math.inf
    """How much is left to play of a reply that ends in a question."""
    may_echo: str = ""
    """The assistant's latest words, if the microphone may be hearing them."""
    writing: bool = False
    """The model is at work on a reply or a draft."""
    draft_ready: bool = False
    answer_due: bool = False
    unanswered: str | None = None
    """The words of the turn that is due an answer, once they are known."""
    can_pick_up: bool = False
    """An interrupted reply has words left that were never heard."""
    cut_by_caller: bool = False
    """The open utterance is the one that interrupted the last reply."""
    since_question_s: float = math.inf
    """How much more the assistant has said since a question in its latest reply."""
    may_draft: bool = True
    answered_for_s: float = math.inf
    """How long the reply has been playing, if it answers a spoken turn and has called no tool."""
    not_yet_heard: bool = False
    """The reply is open, and none of its words has been sent."""


@dataclass(frozen=True)
class Unit:
    audio: Samples
    """At 16 kHz. Empty when the step only brings news from a stage."""
    heard: Heard | None
    floor: Floor
    injected: bool = False
    """One period of silence that the runner made, and the client never sent."""


class Decision(Enum):
    LISTEN = auto()
    """The caller has the floor."""
    DRAFT = auto()
    """Start a reply that nobody sees yet."""
    WITHDRAW = auto()
    END_TURN = auto()
    DISMISS = auto()
    """The utterance was no turn."""
    SPEAK = auto()
    PICK_UP = auto()
    """Go on with the reply that was interrupted."""
    STAY_SILENT = auto()
    HOLD = auto()
    RESUME = auto()
    YIELD = auto()
    CANCEL_QUEUED = auto()
    """Drop the replies that are waiting for the floor."""
    TAKE_BACK = auto()
    """Goes before a YIELD: the reply was a false start, and none of it stays in the history."""


@dataclass(frozen=True)
class Step:
    reason: str
    decisions: tuple[Decision, ...] = ()
