"""How soon each kind of work in a live call is due, which sets its place in the compute queue.

From first to last: speech that is about to run dry, a caller who waits, more of a reply that has
audio in hand, partial transcripts and prefills, guesses, and then bulk work.
"""

from antiphon.engine.clock import Clock
from antiphon.engine.compute import Due

CALLER_WAITS_S = 0.1
"""Work between a caller's last word and the reply's first. A gap in playback is worse still."""
PLAYBACK_MARGIN_S = 0.9
"""More of a reply is due this long before its audio runs out, as a clause takes many jobs."""
RUNNING_DRY_AFTER_S = 0.45
"""Once more of a reply is this far overdue, the voice speaks what words it has."""
SPARE_TIME_S = 10.0
"""Partial transcripts and prefills, which only save time later."""
GUESSES_AFTER_S = 10.0
"""How much later still a guess is due, since it may save nothing."""
_LONG_WORK_S = 1.5
_OVERDUE_WEIGHT = 0.25
"""Keeps those who wait in order, yet behind speech that has under half a second left."""


def due_in(clock: Clock, seconds: float) -> Due:
    """One deadline for all the jobs of a piece of work, so that it is not overtaken for ever.

    Work that runs far past its deadline, such as reading a long prompt, loses that privilege.
    It would otherwise stay ahead of every other caller until it was finished.
    """
    deadline = clock.now() + seconds

    def due() -> float:
        now = clock.now()
        overdue_s = now - deadline
        if overdue_s >= _LONG_WORK_S:
            return now + seconds + PLAYBACK_MARGIN_S
        return deadline if overdue_s < 0 else now - overdue_s * _OVERDUE_WEIGHT

    return due


def when_idle(clock: Clock) -> Due:
    """For work that never grows urgent, so that speech which is playing always gets past it."""
    return lambda: clock.now() + SPARE_TIME_S
