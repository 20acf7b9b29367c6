"""Puts numbered packets back in order, and delays none that already is."""

from typing import Generic, TypeVar

Packet = TypeVar("Packet")

_WRAP = 2**16
_MOST_HELD = 3
_MOST_LATE = 100


class Resequencer(Generic[Packet]):
    """Owns the packets that have overtaken a missing one, until it comes or is given up on."""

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
