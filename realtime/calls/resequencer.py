"""Puts numbered packets back in order, and measures the audio that never came."""

from typing import Generic, TypeVar

Packet = TypeVar("Packet")

_WRAP = 2**16
_CLOCK_WRAP = 2**32
_SHORTEST_GAP_S = 0.015
"""Less than a lost packet. A carrier's timestamps wander by a few milliseconds."""
_LONGEST_GAP_S = 1
_MOST_HELD = 3
_MOST_LATE = 100


class Resequencer(Generic[Packet]):
    """Owns the packets that have overtaken a missing one, until it comes or is given up on.

    A packet that comes in its turn is not delayed.
    """

    def __init__(self) -> None:
        self._next: int | None = None
        self._held: dict[int, Packet] = {}

    def add(self, number: int, packet: Packet) -> list[Packet]:
        """The packets that can now be played. Numbers wrap around at 16 bits, as in RTP."""
        number %= _WRAP
        expected = number if self._next is None else self._next
        # A packet that is only a little behind is late or repeated. One far behind starts anew.
        if 0 < (expected - number) % _WRAP <= _MOST_LATE:
            return []
        self._held[number] = packet
        if len(self._held) > _MOST_HELD:
            missing = expected
            expected = min(self._held, key=lambda held: (held - missing) % _WRAP)
        ready = []
        while expected in self._held:
            ready.append(self._held.pop(expected))
            expected = (expected + 1) % _WRAP
        self._next = expected
        return ready


class LossMeter:
    """Tells how much silence to put in place of lost packets.

    Without the lost time, the echo canceller would lose its place in the reply.
    """

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._heard_until: int | None = None

    def lost_before(self, timestamp: int, length: int) -> int:
        """Takes each packet in turn. All is counted in samples, which wrap at 32 bits as in RTP."""
        gap = 0 if self._heard_until is None else (timestamp - self._heard_until) % _CLOCK_WRAP
        self._heard_until = timestamp + length
        # A gap of over half the clock's range is a step backwards.
        is_loss = _SHORTEST_GAP_S * self._rate < gap < _CLOCK_WRAP // 2
        return min(gap, _LONGEST_GAP_S * self._rate) if is_loss else 0
