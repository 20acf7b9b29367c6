"""Tells a voice that has come over a telephone line, at whatever rate the client sends it."""

from antiphon.engine.audio.levels import power_spectrum
from antiphon.engine.audio.pcm import INPUT_RATE, Samples
from antiphon.engine.audio.vad import FRAME

_ABOVE_THE_LINE = round(4500 * FRAME / INPUT_RATE)
"""The first bin of a spectrum that audio of 8 kHz cannot reach."""
_LEAST_SHARE = 10 ** (-55 / 10)
"""Speech from a microphone has about -25 dB of its power up there, and resampled 8 kHz -80 dB."""


class Bandwidth:
    """Adds up the power of one voice, and how much of it lies above a telephone's band."""

    def __init__(self) -> None:
        self._above = 0.0
        self._total = 0.0

    def add(self, frame: Samples) -> None:
        power = power_spectrum(frame)
        self._above += float(power[_ABOVE_THE_LINE:].sum())
        self._total += float(power.sum())

    @property
    def is_narrow(self) -> bool:
        return self._above < self._total * _LEAST_SHARE
