"""Tells a loudspeaker from headphones, by whether the microphone ever stays quiet under speech."""

from collections import deque

import numpy as np

from antiphon.engine.audio.pcm import INPUT_RATE, Samples

BLOCK = INPUT_RATE // 100
_LONGEST_DELAY, _SPAN = 70, 15
"""In blocks."""
_LOUD = 10 ** (-32 / 10)
_ABSENT_BELOW, _RETURNED_ABOVE = 10 ** (-33 / 10), 10 ** (-30 / 10)
_RETURNS_AFTER = 120


class EchoPresence:
    """Assumes an echo until a loud stretch of the reference has passed without one."""

    def __init__(self) -> None:
        self._present = True
        self._near: deque[float] = deque(maxlen=_LONGEST_DELAY + _SPAN)
        self._far: deque[float] = deque(maxlen=_LONGEST_DELAY + _SPAN)
        self._suspicious = 0

    def update(self, near: Samples, far: Samples) -> bool:
        for heard, played in zip(_powers(near), _powers(far), strict=True):
            self._near.append(heard)
            self._far.append(played)
            if len(self._far) == self._far.maxlen:
                self._judge(np.array(self._near), np.array(self._far))
        return self._present

    def _judge(self, near: np.ndarray, far: np.ndarray) -> None:
        played = far[:_SPAN].mean()
        if played < _LOUD:
            return
        # Whatever the delay, the echo of the oldest span lies somewhere in what was heard since.
        loudest = np.convolve(near, np.ones(_SPAN) / _SPAN, "valid").max()
        if loudest < played * _ABSENT_BELOW:
            self._present, self._suspicious = False, 0
        elif loudest > played * _RETURNED_ABOVE:
            self._suspicious += 1
            self._present = self._present or self._suspicious > _RETURNS_AFTER


def _powers(audio: Samples) -> list[float]:
    return list(np.square(audio).reshape(-1, BLOCK).mean(axis=1))
