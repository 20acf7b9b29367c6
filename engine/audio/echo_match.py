"""Looks for what was played in what was heard, by cross-correlation."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from antiphon.engine.audio.pcm import INPUT_RATE, Samples

_THINNING = 2
_RATE = INPUT_RATE // _THINNING
_HOP = 128
_WINDOW = np.sqrt(np.hanning(2 * _HOP + 1)[:-1]).astype(np.float32)
_FREQUENCIES = np.fft.rfftfreq(2 * _HOP, 1 / _RATE)
_TELEPHONE_BAND = (_FREQUENCIES > 150) & (_FREQUENCIES < 3400)
_FAINTEST = 0.003
"""Parts of a spectrum under this share of its peak are left faint, since they are mostly noise."""
_REVERBERATION = round(0.05 * _RATE)


class Match(NamedTuple):
    delay: int
    """In samples."""
    peak: float
    """The correlation at that delay, in standard deviations. Unrelated speech gives about 4."""
    spread: float
    """Its mean square over the best 50 ms of delays. Unrelated speech gives about 1.4.

    This shows an echo that a room has spread over many delays.
    """


def best_match(heard: Samples, played: Samples) -> Match:
    """Both end at the same moment. `played` is longer, by the longest delay to look for."""
    heard, played = _whitened(heard), _whitened(played)
    correlation = _correlate(heard, played)
    # This is what chance would give at each delay. It is small where little was played.
    variance = _correlate(np.square(heard), np.square(played)).clip(0)
    squares = np.square(correlation) / (variance + 0.05 * variance.max() + 1e-12)
    sums = np.cumsum(squares)
    spread = (sums[_REVERBERATION:] - sums[:-_REVERBERATION]).max() / _REVERBERATION
    return Match(int(squares.argmax()) * _THINNING, float(np.sqrt(squares.max())), float(spread))


def _correlate(heard: Samples, played: Samples) -> Samples:
    """One value for each delay, from none to the longest."""
    size = 1 << (len(played) - 1).bit_length()
    product = np.fft.rfft(played, size) * np.fft.rfft(heard, size).conj()
    return np.asarray(np.fft.irfft(product)[len(played) - len(heard) :: -1], np.float32)


def _whitened(audio: Samples) -> Samples:
    """Makes all pitches and moments equally loud. Any two vowels would otherwise look alike."""
    audio = audio[::_THINNING] + audio[1::_THINNING]
    padded = np.pad(audio, (_HOP, 2 * _HOP - len(audio) % _HOP))
    spectra = np.fft.rfft(sliding_window_view(padded, 2 * _HOP)[::_HOP] * _WINDOW) * _TELEPHONE_BAND
    sizes = np.abs(spectra)
    pieces = np.fft.irfft(spectra / (sizes + _FAINTEST * sizes.max() + 1e-9)) * _WINDOW
    return np.asarray((pieces[1:, :_HOP] + pieces[:-1, _HOP:]).ravel()[: len(audio)], np.float32)
