"""Slows a client that sends more than any live caller does, so that it slows nobody else."""

import math

# What an event counts for, by the work that it makes.
ROUTINE = 0.1
"""Audio and acknowledgements."""
ORDINARY = 1.0
HEAVY = 10.0
"""An event for which the whole session is validated again."""

_PER_SECOND = 50
_BURST = 400
"""Enough to replay a long conversation at once."""
_BYTES_THAT_COUNT_ONE = 100_000


class Pace:
    """Owns one call's allowance of events. Nothing is dropped: the next one is only read later."""

    def __init__(self) -> None:
        self._paid_until = -math.inf

    def wait_s(self, weight: float, size: int, now: float) -> float:
        """Counts an event, and returns how long to wait before reading another."""
        count = weight + size / _BYTES_THAT_COUNT_ONE
        self._paid_until = max(self._paid_until, now) + count / _PER_SECOND
        return max(0.0, self._paid_until - now - _BURST / _PER_SECOND)
