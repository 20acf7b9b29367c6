"""Watches the levels around the echo canceller: is there an echo, and how loud can its rest be?"""

from collections import deque

import numpy as np
import numpy.typing as npt

from antiphon.engine.audio.pcm import INPUT_RATE, Samples

BLOCK = INPUT_RATE // 100

# In blocks. The latest moments are left out of every level, as they may hold the caller's word.
_LONGEST_DELAY = 70
_SPAN = 15
_MEMORY = 400
_RECENT = 150
_TOO_RECENT = 30
_RETURNS_AFTER = 120
_ENOUGH_TO_TELL = 30
_PLAYED, _HEARD, _SUPPRESSED, _SUBTRACTED = range(4)


def _power(decibels: float) -> float:
    return float(10 ** (decibels / 10))


class EchoMonitor:
    """Assumes a loudspeaker until a loud stretch of the reference has passed without an echo,
    or the microphone's first loud sound has turned out to be something else."""

    def __init__(self) -> None:
        self.present = True
        self.proven = False
        """Subtracting the reference has made the microphone quieter, so it was in there."""
        self._powers: deque[npt.NDArray[np.float32]] = deque(maxlen=_MEMORY)
        self._assumed = True
        self._suspicious = 0

    def update(
        self, played: Samples, heard: Samples, suppressed: Samples, subtracted: Samples
    ) -> None:
        signals = np.stack([played, heard, suppressed, subtracted])
        self._powers += list(np.square(signals).reshape(4, -1, BLOCK).mean(axis=2).T)
        if self._assumed:
            self._test_assumption(np.array(self._powers).T)
        if len(self._powers) >= _LONGEST_DELAY + _SPAN:
            self._judge(np.array(self._powers)[-_LONGEST_DELAY - _SPAN :].T, len(heard) // BLOCK)

    def ceilings(self) -> tuple[float, float]:
        """The powers up to which the suppressed and the subtracted audio may still be echo."""
        if not self.present or len(self._powers) <= _TOO_RECENT:
            return 0.0, np.inf
        powers = np.array(self._powers)[:-_TOO_RECENT].T
        # What slips past the suppressor is about as loud as the echo itself.
        suppressed = np.percentile(powers[_HEARD], 80) * _power(3)
        if not self.proven:
            # That level may yet be the voice of a caller who has talked from the start.
            return float(min(suppressed, np.percentile(powers[_PLAYED], 80) * _power(-8))), np.inf
        if len(self._powers) == _MEMORY:
            suppressed = min(suppressed, powers[_SUPPRESSED].max() * _power(9))
        return float(suppressed), float(powers[_SUBTRACTED, -_RECENT:].max() * _power(6))

    def _test_assumption(self, powers: npt.NDArray[np.float32]) -> None:
        """A caller who talks into the start of the first reply leaves no quiet stretch to go by.

        But an echo this loud shrinks at once when the reference is subtracted. A voice does not.
        """
        loud = powers[_HEARD] > max(powers[_PLAYED].mean(), _power(-32)) * _power(-15)
        if self.proven or not self.present:
            self._assumed = False
        elif loud.sum() >= _ENOUGH_TO_TELL:
            self._assumed = False
            self._suspicious = 0
            self.present = powers[_SUBTRACTED, loud].sum() < powers[_HEARD, loud].sum() * _power(-1)

    def _judge(self, powers: npt.NDArray[np.float32], new_blocks: int) -> None:
        played = powers[_PLAYED, :_SPAN].mean()
        if played < _power(-32):
            return
        # Whatever the delay, the echo of the oldest span lies somewhere in what was heard since.
        loudest = np.convolve(powers[_HEARD], np.ones(_SPAN) / _SPAN, "valid").max()
        if loudest < played * _power(-35):
            self.present = False
            self.proven = False
            self._suspicious = 0
        elif powers[_SUBTRACTED].mean() < powers[_HEARD].mean() * _power(-3):
            self.present = True
            self.proven = True
        elif loudest > played * _power(-32):
            # The caller's own words look the same, but an echo outlasts them.
            self._suspicious += new_blocks
            self.present = self.present or self._suspicious > _RETURNS_AFTER
