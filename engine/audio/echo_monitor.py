"""Watches the levels around the echo cancellers: how loud can what they leave behind be?"""

import numpy as np

from antiphon.engine.audio.echo_finder import AS_LOUD_AS_A_CALLER, BLOCK
from antiphon.engine.audio.pcm import Samples

# In blocks. The latest moments are left out of every level, as they may hold the caller's word.
_MEMORY = 400
_RECENT = 150
_TOO_RECENT = 30
_ENOUGH_TO_PROVE = 85
_PLAYED, _HEARD, _SUPPRESSED, _SUBTRACTED = range(4)


def _power(decibels: float) -> float:
    return float(10 ** (decibels / 10))


def _loud(powers: Samples) -> float:
    """The 80th percentile."""
    rank = len(powers) * 4 // 5
    return float(np.partition(powers, rank)[rank])


class EchoMonitor:
    """Keeps the recent power of each block, before and after the cancellers."""

    def __init__(self) -> None:
        self._powers = np.zeros((4, 0), np.float32)
        self._proven = False
        """Subtracting the reference has made the microphone quieter, so it was in there."""

    def update(
        self, played: Samples, heard: Samples, suppressed: Samples, subtracted: Samples
    ) -> None:
        blocks = np.array([played, heard, suppressed, subtracted]).reshape(4, -1, BLOCK)
        powers = np.vecdot(blocks, blocks) / BLOCK
        self._powers = np.concatenate([self._powers, powers], axis=1)[:, -_MEMORY:]
        if not self._proven and self._powers.shape[1] >= _ENOUGH_TO_PROVE:
            lately = self._powers[:, -_ENOUGH_TO_PROVE:].sum(axis=1)
            self._proven = bool(lately[_SUBTRACTED] < lately[_HEARD] * _power(-3))

    def ceilings(self) -> tuple[float, float]:
        """The powers up to which the suppressed and the subtracted audio may still be echo."""
        powers = self._powers[:, :-_TOO_RECENT]
        if not powers.size:
            return 0.0, np.inf
        # What slips past the suppressor is about as loud as the echo itself.
        suppressed = _loud(powers[_HEARD]) * _power(3)
        if not self._proven:
            # That level may yet be the voice of a caller who has talked from the start.
            return min(suppressed, _loud(powers[_PLAYED]) * AS_LOUD_AS_A_CALLER), np.inf
        if self._powers.shape[1] == _MEMORY:
            suppressed = min(suppressed, powers[_SUPPRESSED].max() * _power(9))
        return float(suppressed), float(powers[_SUBTRACTED, -_RECENT:].max() * _power(6))
