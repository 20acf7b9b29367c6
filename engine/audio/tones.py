"""A telephone's own sounds: the keypad's tones, and an answering machine's beep."""

from collections import deque
from itertools import takewhile

import numpy as np

from antiphon.engine.audio.pcm import Samples, silence

KEY_S = 0.1
"""How long a key is held down, and how long the gap after it lasts."""
_KEYPAD = "123A456B789C*0#D"
_ROWS_HZ = (697, 770, 852, 941)
_COLUMNS_HZ = (1209, 1336, 1477, 1633)

_WINDOW_S = 0.04
_BEEP_HZ = (380, 2600)
_BEEP_S = (0.12, 2.5)
_WINDOWS_KEPT = 80
_GAP_WINDOWS = 5
_QUIET_AFTER = 0.25
_QUIETEST_BEEP = 0.005
_PURITY = 0.95
"""The share of the energy that a tone has at its one frequency. A vowel has harmonics."""


def keypad_tones(keys: str, rate: int) -> Samples:
    """Each key is two tones at once: one for its row, and one for its column."""
    time = np.arange(round(KEY_S * rate)) / rate
    parts = []
    for key in keys:
        row, column = divmod(_KEYPAD.index(key), 4)
        pair = np.sin(2 * np.pi * np.outer((_ROWS_HZ[row], _COLUMNS_HZ[column]), time))
        parts += [0.25 * pair.sum(axis=0), silence(len(time))]
    return np.concatenate(parts).astype(np.float32)


class BeepFinder:
    """Finds a pure tone that holds its pitch for a moment, with no other tone close before it and
    silence after it. A tune on hold has pure tones too, but one follows another."""

    def __init__(self) -> None:
        self._unread = silence()
        self._windows: deque[tuple[float, float]] = deque(maxlen=_WINDOWS_KEPT)
        """The pitch and the level of each, newest first."""

    def push(self, samples: Samples, rate: int) -> float | None:
        """The frequency of a beep that has just ended."""
        size = round(_WINDOW_S * rate)
        self._unread = np.concatenate([self._unread, samples])
        found = None
        while len(self._unread) >= size:
            window, self._unread = self._unread[:size], self._unread[size:]
            level = float(np.sqrt(np.square(window).mean()))
            self._windows.appendleft((_pure_pitch(window) if level > _QUIETEST_BEEP else 0, level))
            found = self._beep() or found
        return found

    def _beep(self) -> float | None:
        windows = list(self._windows)
        after, rest = windows[:_GAP_WINDOWS], windows[_GAP_WINDOWS:]
        if not (rest and rest[0][0]) or any(pitch for pitch, _ in after):
            return None
        hertz = rest[0][0]
        tone = list(takewhile(lambda each: abs(each[0] - hertz) <= 1 / _WINDOW_S, rest))
        is_alone = not any(pitch for pitch, _ in rest[len(tone) :][:_GAP_WINDOWS])
        # The window in which the tone stops is neither pure nor quiet.
        is_quiet = max(level for _, level in after[:-1]) < _QUIET_AFTER * max(v for _, v in tone)
        fits = _BEEP_S[0] <= len(tone) * _WINDOW_S <= _BEEP_S[1]
        return hertz if is_alone and is_quiet and fits else None


def _pure_pitch(window: Samples) -> float:
    """Zero unless the window holds one tone and little else."""
    power = np.abs(np.fft.rfft(window * np.hanning(len(window)))) ** 2
    peak = int(power.argmax())
    hertz = peak / _WINDOW_S
    if not _BEEP_HZ[0] <= hertz <= _BEEP_HZ[1]:
        return 0
    return hertz if power[peak - 2 : peak + 3].sum() >= _PURITY * power.sum() else 0
