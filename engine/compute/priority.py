"""Says how urgent a job is: by its priority first, and within a priority by its deadline."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

Due = Callable[[], float]
"""Tells the monotonic time by which a stage's next result is needed. Pass on the one you get."""

_ANSWER_WITHIN_S = 0.1
_PLAYBACK_MARGIN_S = 0.9
"""The next clause is due this long before the audio runs out, since making it takes many jobs."""
SPARE_AFTER_S = 5.0
"""A reply that is further ahead than this goes on only in spare time."""
_BULK_WITHIN_S = 3600.0


class Priority(IntEnum):
    """The kinds of work, from first to last. docs/architecture.md explains the order."""

    RUNNING_DRY = auto()
    """Speech whose audio is about to run out."""
    ANSWER = auto()
    """Work for a caller who waits in silence."""
    DRAFT = auto()
    """A reply that was begun in a pause, and may yet be withdrawn."""
    ONGOING = auto()
    """More of a reply that has audio in hand, or an answer that is taking long."""
    SPARE = auto()
    """Work that only saves time later, such as a partial transcript or a prefill."""
    SPECULATION = auto()
    """A guess at the reply to words that the caller has not finished."""
    BULK = auto()
    """REST requests, which no live caller waits for."""


class Urgency(NamedTuple):
    """A job's place in the queue. The least goes first."""

    priority: Priority
    deadline: float

    def as_bulk(self) -> "Urgency":
        """Where this job would stand among bulk work, whose deadlines are an hour away."""
        return Urgency(Priority.BULK, self.deadline + _BULK_WITHIN_S)


@dataclass(frozen=True)
class RankedDue:
    """A `Due` that also tells a priority. It is asked again for each job, so both may change."""

    urgency: Callable[[], Urgency]

    def __call__(self) -> float:
        return self.urgency().deadline


def urgency_of(due: Due) -> Urgency:
    """A plain `Due`, such as a plugin may make, has no priority, and counts as an answer."""
    return due.urgency() if isinstance(due, RankedDue) else Urgency(Priority.ANSWER, due())


def caller_waits(now: Callable[[], float]) -> RankedDue:
    """Gives all the jobs of one answer the same deadline, so that callers are served in turn."""
    urgency = Urgency(Priority.ANSWER, now() + _ANSWER_WITHIN_S)
    return RankedDue(lambda: urgency)


def stepped_back(now: float) -> Urgency:
    """For an answer that takes much work, as the prefill of a long prompt does.

    It would otherwise hold up every other caller until it was finished.
    """
    return Urgency(Priority.ONGOING, now + _ANSWER_WITHIN_S + _PLAYBACK_MARGIN_S)


def ahead_of_playback(now: float, left_s: float) -> Urgency:
    """The urgency of more of a reply, when `left_s` of it is ready and has yet to play."""
    slack_s = left_s - _PLAYBACK_MARGIN_S
    if slack_s > SPARE_AFTER_S:
        return Urgency(Priority.SPARE, now + slack_s)
    return Urgency(Priority.ONGOING if slack_s > 0 else Priority.RUNNING_DRY, now + slack_s)


def _always(priority: Priority, within_s: float) -> RankedDue:
    return RankedDue(lambda: Urgency(priority, time.monotonic() + within_s))


at_once = _always(Priority.ANSWER, 0)
when_idle = _always(Priority.SPARE, 10)
speculatively = _always(Priority.SPECULATION, 20)
in_background = _always(Priority.BULK, _BULK_WITHIN_S)
