"""Where a reply's audio goes, and a speaker that plays onto a timeline in place of a device."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from antiphon.clients.audio import OUTPUT_RATE, Samples


class Speaker(Protocol):
    """What `DuplexClient` needs in order to play replies and report what was heard."""

    def play(self, response_id: str, samples: Samples) -> None:
        """Queues 24 kHz audio behind what is already queued. Must not block."""

    def stop(self) -> None:
        """Drops everything that has not been played."""

    def played_ms(self, response_id: str) -> int:
        """How much of that response has been played so far."""


@dataclass
class _Piece:
    response_id: str
    start: int
    samples: Samples

    def before(self, position: int) -> Samples:
        return self.samples[: max(0, position - self.start)]


class VirtualSpeaker:
    """Plays in real time with no buffer and no device, and keeps what a listener would hear."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._started = clock()
        self._pieces: list[_Piece] = []

    def now(self) -> float:
        """Seconds since the speaker was made, which is where its recording begins."""
        return self._clock() - self._started

    @property
    def playing(self) -> bool:
        return self._end() > self._position()

    def play(self, response_id: str, samples: Samples) -> None:
        self._pieces.append(_Piece(response_id, max(self._end(), self._position()), samples))

    def stop(self) -> None:
        position = self._position()
        self._pieces = [piece for piece in self._pieces if piece.start < position]
        if self._pieces:
            self._pieces[-1].samples = self._pieces[-1].before(position)

    def played_ms(self, response_id: str) -> int:
        position = self._position()
        played = sum(len(piece.before(position)) for piece in self._of(response_id))
        return played * 1000 // OUTPUT_RATE

    def recording(self, response_id: str | None = None) -> Samples:
        """All that was played until now, silences included; or only one response's share."""
        track = np.zeros(self._position(), np.float32)
        for piece in self._of(response_id):
            played = piece.before(len(track))
            track[piece.start : piece.start + len(played)] = played
        return track

    def _of(self, response_id: str | None) -> list[_Piece]:
        return [piece for piece in self._pieces if response_id in (None, piece.response_id)]

    def _position(self) -> int:
        return round(self.now() * OUTPUT_RATE)

    def _end(self) -> int:
        return self._pieces[-1].start + len(self._pieces[-1].samples) if self._pieces else 0
