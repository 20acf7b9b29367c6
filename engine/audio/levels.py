"""Measures levels, and makes up for a microphone that is too quiet or sits off zero."""

import numpy as np

from antiphon.engine.audio.pcm import INPUT_RATE, Samples
from antiphon.engine.audio.vad import FRAME, FRAME_S

# All in decibels below full scale, of single frames.
_USUAL_PEAK = -20.0
_HIGHEST_HISS = -55.0
"""Steady noise is not raised past this."""
_MOST_GAIN = 40.0
_SILENT_WITHIN = 5.0
_SILENT_UNDER_PEAK = 25.0
_DRIFT_PER_FRAME = 1.0 * FRAME_S
"""How fast the loudest and the quietest frame are forgotten."""
# Ratios of power.
_GATE_OPENS_AT = 2.5
_GATE_DRIFT_PER_S = 0.25

_WINDOW = np.hanning(FRAME).astype(np.float32)


def decibels(frames: Samples) -> Samples:
    """The level of each row."""
    # This is the variance. `np.var` takes three times as long, and every call's frames come here.
    centred = frames - frames.sum(axis=-1, keepdims=True) / frames.shape[-1]
    power = np.vecdot(centred, centred) / frames.shape[-1]
    return np.asarray(10 * np.log10(power + 1e-12), np.float32)


def power_spectrum(frames: Samples) -> Samples:
    """The power at each frequency, of one frame or of each row."""
    return np.asarray(np.square(np.abs(np.fft.rfft(frames * _WINDOW))))


def levelled(audio: Samples) -> Samples:
    """A whole clip, raised to a usual level if it is under it. Recognizers miss quiet speech."""
    frames = audio[: len(audio) - len(audio) % FRAME].reshape(-1, FRAME)
    if not len(frames):
        return audio
    gain = min(_USUAL_PEAK - float(decibels(frames).max()), _MOST_GAIN)
    return audio * np.float32(10 ** (gain / 20)) if gain > 0 else audio


class Leveller:
    """Raises a quiet stream. It owns the levels of the loudest and the quietest recent frame."""

    def __init__(self) -> None:
        self._peak = -np.inf
        self._floor = np.inf

    def push(self, frames: Samples, levels: list[float]) -> Samples:
        if not len(frames):
            return frames
        drift = _DRIFT_PER_FRAME * len(frames)
        self._peak = max(self._peak - drift, max(levels))
        self._floor = min(self._floor + drift, min(levels))
        gain = min(_USUAL_PEAK - self._peak, _HIGHEST_HISS - self._floor, _MOST_GAIN)
        return frames * np.float32(10 ** (gain / 20)) if gain > 0 else frames

    @property
    def silence_level(self) -> float:
        """A frame under this holds only the steady noise of the room."""
        return min(self._floor + _SILENT_WITHIN, self._peak - _SILENT_UNDER_PEAK)


class NoiseGate:
    """Tells a chunk that holds only a line's steady noise, at almost no cost."""

    def __init__(self) -> None:
        self._floor = np.inf

    def is_quiet(self, chunk: Samples, seconds: float) -> bool:
        if not len(chunk):
            return True
        power = float(chunk @ chunk) / len(chunk) - (float(chunk.sum()) / len(chunk)) ** 2
        self._floor = min(self._floor * (1 + _GATE_DRIFT_PER_S * seconds), max(power, 1e-12))
        return power < self._floor * _GATE_OPENS_AT


class OffsetRemover:
    """Subtracts a stream's mean over about the last second. An offset counts as endless sound."""

    def __init__(self) -> None:
        self._offset = 0.0
        self._count = 0

    def push(self, audio: Samples) -> Samples:
        if len(audio):
            self._count = min(self._count, INPUT_RATE) + len(audio)
            self._offset += (float(audio.sum()) - self._offset * len(audio)) / self._count
        return audio - np.float32(self._offset)
