"""How much of the lanes the calls need: each call's share, and what to shed when they are many.

Only work that someone is waiting for counts. Spare-time work fills whatever is left, so it says
nothing about whether the server can keep up.
"""

import math
import time
from collections.abc import Callable
from contextvars import ContextVar
from enum import IntEnum

# A call turns greedy when it uses over the first share of a lane, and fair again under the second.
_GREEDY_ABOVE = 0.6
_FAIR_BELOW = 0.3
_SHARE_MEMORY_S = 8.0
_LONG_ANSWER_S = 1.0
"""An answer that has lately taken this much of a lane gives way to other callers."""
_ANSWER_MEMORY_S = 4.0
_MOST_AHEAD_S = 10.0
"""Audio this far ahead of the clock comes from no microphone, even after a stall of the network."""
_ACTIVE_FOR_S = 15.0
"""A call that has needed no model for this long is idle, and leaves its room to others."""
_EXPECTED_FOR_S = 1.0
"""A call that has just opened, or sent audio, is expected to need the models for this long."""
_LOAD_MEMORY_S = 60.0
_ESTIMATE_WEIGHT_S = 20.0
"""The start-up estimate of a call's cost counts as much as this many seconds of real calls."""
_ALWAYS_ADMITTED = 2
_SPACING_S = 16.0
"""Calls open as far apart as this much of one call takes to compute: about three answers' work."""


class Shedding(IntEnum):
    """What the server gives up to keep its callers' replies whole. Each includes those before."""

    NOTHING = 0
    SPECULATION = 1
    PARTIALS = 2
    CALLS = 3


# What is shed when one more call would fill the lanes beyond each share. Calls need the models in
# bursts, so replies have gaps well before the lanes are full.
_SHED_ABOVE = ((0.8, Shedding.CALLS), (0.7, Shedding.PARTIALS), (0.55, Shedding.SPECULATION))


class _FadingSum:
    """A sum in which each amount counts for less as it ages."""

    def __init__(self, memory_s: float, now: float) -> None:
        self._memory_s = memory_s
        self._total = 0.0
        self._at = now

    def add(self, amount: float, now: float) -> None:
        self._total = self.value(now) + amount
        self._at = now

    def value(self, now: float) -> float:
        return self._total * math.exp((self._at - now) / self._memory_s)


class Load:
    """Learns what a call costs, and so how full the lanes are. Use it only on the event loop."""

    def __init__(
        self, lanes: int = 1, call_cost: float = 0.0, now: Callable[[], float] = time.monotonic
    ) -> None:
        """`call_cost` is a first estimate of the share of one lane that a call needs."""
        self.now = now
        self._lanes = lanes
        self._estimate = call_cost
        self._shares: set[Share] = set()
        self._lane_s = _FadingSum(_LOAD_MEMORY_S, now())
        self._call_s = _FadingSum(_LOAD_MEMORY_S, now())

    @property
    def call_cost(self) -> float:
        lane_s = self._lane_s.value(self.now()) + self._estimate * _ESTIMATE_WEIGHT_S
        return lane_s / (self._call_s.value(self.now()) + _ESTIMATE_WEIGHT_S)

    @property
    def shedding(self) -> Shedding:
        cost = self.call_cost
        active = [share for share in self._shares if share.active] if cost else []
        if len(active) < _ALWAYS_ADMITTED:
            return Shedding.NOTHING
        needed = (len(active) + 1) * cost / self._lanes
        return next((level for limit, level in _SHED_ABOVE if needed > limit), Shedding.NOTHING)

    @property
    def next_call_in_s(self) -> float:
        """How long a new call should wait before it opens.

        Callers who begin together also finish their first sentences together, and the last would
        wait for all the others' answers. So calls begin some way apart.
        """
        joined = [share.joined_at for share in self._shares if share.active]
        if len(joined) < _ALWAYS_ADMITTED:
            return 0.0
        return max(0.0, max(joined) + self.call_cost * _SPACING_S / self._lanes - self.now())

    def join(self) -> "Share":
        share = Share(self)
        self._shares.add(share)
        return share

    def leave(self, share: "Share") -> None:
        if share in self._shares and share.active:
            # The time for which its last reply played is part of what the call cost.
            share.used(0, spare=True)
        self._shares.discard(share)

    def learn(self, lane_s: float, call_s: float) -> None:
        """Records that `call_s` seconds of a call took `lane_s` seconds of a lane."""
        self._lane_s.add(lane_s, self.now())
        self._call_s.add(call_s, self.now())


class Share:
    """One call's use of the lanes."""

    def __init__(self, load: Load) -> None:
        self.load = load
        self.joined_at = load.now()
        self._needed_s = _FadingSum(_SHARE_MEMORY_S, load.now())
        self._answer_s = _FadingSum(_ANSWER_MEMORY_S, load.now())
        self._used_at = load.now()
        self._expected_until = load.now() + _EXPECTED_FOR_S
        self.attached = True
        """False while the call only waits for its client to come back."""
        self._greedy = False
        self._audio_until = load.now()

    @property
    def active(self) -> bool:
        """Whether the server keeps room for this call. A mute or dropped one needs none."""
        now = self.load.now()
        return self.attached and now < min(self._expected_until, self._used_at + _ACTIVE_FOR_S)

    @property
    def needed_s(self) -> float:
        """The seconds of a lane that this call's urgent jobs have taken lately."""
        return self._needed_s.value(self.load.now())

    @property
    def greedy(self) -> bool:
        """Whether this call asks for more than a live caller can. Its jobs then go last."""
        share = self.needed_s / _SHARE_MEMORY_S
        self._greedy = share > (_FAIR_BELOW if self._greedy else _GREEDY_ABOVE)
        return self._greedy or self.outruns_clock

    @property
    def long_answer(self) -> bool:
        """Whether this call's answer has had its turn. Time spent in the queue does not count."""
        return self._answer_s.value(self.load.now()) > _LONG_ANSWER_S

    @property
    def outruns_clock(self) -> bool:
        return self._audio_until > self.load.now() + _MOST_AHEAD_S

    def sent_audio(self, seconds: float) -> None:
        now = self.load.now()
        self._expected_until = max(self._expected_until, now + seconds + _EXPECTED_FOR_S)
        # Capped, so that a client which once sent a long recording is soon a live caller again.
        self._audio_until = min(max(self._audio_until, now) + seconds, now + 2 * _MOST_AHEAD_S)

    def used(self, lane_s: float, spare: bool, answer: bool = False) -> None:
        """`spare` work is needed by nobody yet. For an `answer`, the caller waits in silence."""
        now = self.load.now()
        needed_s = 0.0 if spare else lane_s
        # A greedy call only gets what the others leave, so it must not make the server look full.
        # Nor must the rest of a long answer, which gives way to others.
        if not self.greedy:
            usual_s = 0.0 if answer and self.long_answer else needed_s
            self.load.learn(usual_s, min(now - self._used_at, _ACTIVE_FOR_S))
        self._needed_s.add(needed_s, now)
        self._answer_s.add(lane_s if answer else 0.0, now)
        self._used_at = now
        if not spare:
            self._expected_until = now + _ACTIVE_FOR_S


current_share = ContextVar[Share | None]("share", default=None)
"""The share of the call that the current task works for. The pool charges each job to it.

`Jobs.start` sets it, so that no back end has to pass it along.
"""


def shedding() -> Shedding:
    share = current_share.get()
    return share.load.shedding if share else Shedding.NOTHING
