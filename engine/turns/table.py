"""Who has the floor, as one table of states and transitions.

The machine reacts to facts and not to events, so it cannot miss one or get them in the wrong
order. In each state the first row whose condition holds is taken; the runner carries out the row's
decisions, which changes the facts, and asks again until no row applies.

While the assistant is quiet, the caller's pauses move between LISTENING and DRAFTING until one is
long enough. While it replies, any voice first only holds the reply (HOLDING), which is fast and
can be undone; the words then decide between yielding and resuming. OVERHEARING is the same wait
for words with the reply playing on. docs/turn-taking.md draws the table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from antiphon.engine.turns.end_of_turn import Pause
from antiphon.engine.turns.intent import Intent
from antiphon.engine.turns.overlap import Overlap
from antiphon.engine.turns.signals import Decision, OnInterruption, Step


class State(Enum):
    IDLE = auto()
    LISTENING = auto()
    DRAFTING = auto()
    REPLYING = auto()
    HOLDING = auto()
    OVERHEARING = auto()


@dataclass(frozen=True)
class Facts:
    voice: bool = False
    """An utterance is open."""
    pause: Pause = Pause.OPEN
    overlap: Overlap = Overlap.UNCLEAR
    replying: bool = False
    on_interruption: OnInterruption = OnInterruption.YIELD
    unanswered: Intent | None = None
    cut_a_reply: bool = False
    """The open utterance interrupted a reply that could be picked up again."""
    going_on: bool = False
    """The open utterance is the rest of the turn that the reply answers."""


Condition = Callable[[Facts], bool]


class Row(NamedTuple):
    reason: str
    applies: Condition
    following: State
    decisions: tuple[Decision, ...]


def _all_of(*conditions: Condition) -> Condition:
    return lambda facts: all(condition(facts) for condition in conditions)


def _voice(present: bool) -> Condition:
    return lambda facts: facts.voice is present


def _reply(present: bool) -> Condition:
    return lambda facts: facts.replying is present


def _is(value: Pause | Overlap | OnInterruption | Intent) -> Condition:
    return lambda facts: (
        value in (facts.pause, facts.overlap, facts.on_interruption, facts.unanswered)
    )


S = State
D = Decision
_contested = _all_of(_voice(True), _reply(True), _is(OnInterruption.YIELD))
_interrupts = _all_of(_is(Overlap.INTERRUPTION), _is(OnInterruption.YIELD))
_false_start = _all_of(_interrupts, lambda facts: facts.going_on)
_likely_backchannel = _is(Overlap.LIKELY_BACKCHANNEL)
_talks_over = _all_of(_is(Overlap.INTERRUPTION), _is(OnInterruption.SPEAK_ON))
# A partial transcript found words in what turned out to be a noise.
_false_alarm = _all_of(_is(Pause.WORDLESS), lambda facts: facts.cut_a_reply)

# fmt: off
_ROWS: dict[State, list[tuple[str, Condition, State, tuple[Decision, ...]]]] = {
    S.IDLE: [
        ("reply",        _reply(True),             S.REPLYING,    ()),
        ("speech",       _voice(True),             S.LISTENING,   (D.LISTEN,)),
        ("request",      _is(Intent.REQUEST),      S.IDLE,        (D.SPEAK,)),
        ("go_on",        _is(Intent.GO_ON),        S.IDLE,        (D.PICK_UP,)),
        ("stop",         _is(Intent.STOP),         S.IDLE,        (D.CANCEL_QUEUED, D.STAY_SILENT)),
        ("no_speech",    _is(Intent.NOTHING),      S.IDLE,        (D.STAY_SILENT,)),
    ],
    S.LISTENING: [
        ("closed",       _voice(False),            S.IDLE,        ()),
        ("speech_onset", _contested,               S.HOLDING,     (D.HOLD,)),
        ("false_alarm",  _false_alarm,             S.IDLE,        (D.DISMISS, D.PICK_UP)),
        ("no_speech",    _is(Pause.WORDLESS),      S.IDLE,        (D.DISMISS,)),
        ("turn_over",    _is(Pause.OVER),          S.IDLE,        (D.END_TURN,)),
        ("pause",        _is(Pause.NEAR),          S.DRAFTING,    (D.DRAFT,)),
    ],
    S.DRAFTING: [
        ("closed",       _voice(False),            S.IDLE,        ()),
        ("reply",        _reply(True),             S.LISTENING,   (D.WITHDRAW,)),
        ("turn_over",    _is(Pause.OVER),          S.IDLE,        (D.END_TURN,)),
        ("no_speech",    _is(Pause.WORDLESS),      S.LISTENING,   (D.WITHDRAW,)),
        ("went_on",      _is(Pause.OPEN),          S.LISTENING,   (D.WITHDRAW,)),
    ],
    S.REPLYING: [
        ("reply_over",   _reply(False),            S.IDLE,        ()),
        ("speech_onset", _contested,               S.HOLDING,     (D.HOLD,)),
        ("speech_onset", _voice(True),             S.OVERHEARING, ()),
    ],
    S.HOLDING: [
        ("reply_over",   _reply(False),            S.IDLE,        ()),
        ("closed",       _voice(False),            S.REPLYING,    (D.RESUME,)),
        ("interruption", _false_start,             S.LISTENING,   (D.TAKE_BACK, D.YIELD)),
        ("interruption", _interrupts,              S.LISTENING,   (D.YIELD,)),
        ("backchannel",  _is(Overlap.BACKCHANNEL), S.REPLYING,    (D.DISMISS, D.RESUME)),
        ("noise",        _is(Overlap.NOISE),       S.REPLYING,    (D.DISMISS, D.RESUME)),
        ("backchannel",  _likely_backchannel,      S.OVERHEARING, (D.RESUME,)),
        ("answer",       _is(Overlap.ANSWER),      S.OVERHEARING, (D.RESUME,)),
        ("noise",        _is(Overlap.DRAGGING),    S.OVERHEARING, (D.RESUME,)),
        ("protected",    lambda f: not _contested(f), S.OVERHEARING, (D.RESUME,)),
    ],
    S.OVERHEARING: [
        ("reply_over",   _reply(False),            S.IDLE,        ()),
        ("closed",       _voice(False),            S.REPLYING,    ()),
        ("interruption", _false_start,             S.LISTENING,   (D.TAKE_BACK, D.YIELD)),
        ("interruption", _interrupts,              S.LISTENING,   (D.YIELD,)),
        ("speech",       _talks_over,              S.LISTENING,   (D.LISTEN,)),
        ("backchannel",  _is(Overlap.BACKCHANNEL), S.REPLYING,    (D.DISMISS,)),
        ("noise",        _is(Overlap.NOISE),       S.REPLYING,    (D.DISMISS,)),
    ],
}
# fmt: on
TABLE = {state: [Row(*row) for row in rows] for state, rows in _ROWS.items()}


def transition(state: State, facts: Facts) -> tuple[State, Step | None]:
    for row in TABLE[state]:
        if row.applies(facts):
            return row.following, Step(row.reason, row.decisions)
    return state, None
