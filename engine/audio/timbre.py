"""How unlike two stretches of speech sound, whatever their loudness.

This is no speaker recognition. It compares the shapes of spectra, which a voice, its distance and
its way to the microphone set together. Pitch tells less, since it ranges widely in one sentence.
"""

import numpy as np

from antiphon.engine.audio.levels import decibels, power_spectrum
from antiphon.engine.audio.pcm import INPUT_RATE, Samples
from antiphon.engine.audio.vad import FRAME

_BANDS = 17
# From 60 Hz to 3.4 kHz, evenly on the mel scale. Higher bands add nothing, and on a telephone line
# they hold only a steady noise, beside which a voice would change its shape by growing fainter.
_EDGES_HZ = np.geomspace(700 + 60, 700 + 3430, _BANDS + 1) - 700
_EDGES = np.round(_EDGES_HZ * FRAME / INPUT_RATE).astype(int)
_RANGE_DB = 6
"""Frames further than this under the stretch's level have too much of the room in them."""


def timbre_distance(known: Samples, new: Samples) -> float:
    """In decibels, between rows of frames. For a second of speech, one voice gives about 10 and
    two give about 15."""
    known = _shapes(known)
    new = _shapes(new)
    on_average = np.sqrt(np.square(known.mean(axis=0) - new.mean(axis=0)).mean())
    # The average depends on what is said, so each sound is also held against its nearest match.
    nearest = np.sqrt(np.square(new[:, None] - known).mean(axis=2).min(axis=1))
    return float(on_average + np.median(nearest))


def _shapes(frames: Samples) -> Samples:
    levels = decibels(frames)
    frames = frames[levels > np.percentile(levels, 75) - _RANGE_DB]
    power = power_spectrum(frames)
    bands = 10 * np.log10(np.add.reduceat(power, _EDGES, axis=1)[:, :-1] + 1e-9)
    return np.asarray(bands - bands.mean(axis=1, keepdims=True), np.float32)
