"""When to feed the model silence, because the client has stopped sending.

Deadlines form a chain, each one period after the last, so time spent processing is part of the
period and nothing drifts. Only the next deadline is stored. Real input simply moves it, so no
silence that was planned earlier can be sent after that input.
"""

import math

# A chunk may come this much later than its own length suggests before it counts as absent.
# Without the allowance, silence would race every chunk and turn each network stall into a pause.
LATE_S = 0.7
_LONGEST_CHUNK_S = 1.0


class SilenceChain:
    """Works out when the next unit of silence is due."""

    def __init__(self, period_s: float) -> None:
        self._period_s = period_s
        self._next: float | None = None
        self._absent_at = -math.inf

    def input_accepted(self, submitted: float, chunk_s: float, buffered_s: float = 0.0) -> None:
        """Restarts the chain from a chunk of real audio.

        The model may already hold `buffered_s` of its next unit. With 0.4 s of a 1 s unit, only 0.6
        s are missing, so the silence that completes it is due that much sooner.
        """
        self._next = submitted + self._period_s - buffered_s
        self._absent_at = submitted + min(chunk_s, _LONGEST_CHUNK_S) + LATE_S

    def input_ended(self) -> None:
        """The client has said that no more is coming."""
        self._absent_at = -math.inf

    def clear(self) -> None:
        self._next = None

    def deadline(self, now: float) -> float:
        if self._next is None:
            self._next = now + self._period_s
        return max(self._next, self._absent_at)

    def silence_accepted(self, submitted: float) -> None:
        deadline = self.deadline(submitted)
        # After a stall the missed units are not made up for in a burst: the chain starts anew.
        stalled = submitted - deadline >= self._period_s
        self._next = (submitted if stalled else deadline) + self._period_s
