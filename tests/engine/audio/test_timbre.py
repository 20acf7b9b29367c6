import numpy as np

from antiphon.engine.audio.pcm import INPUT_RATE, PcmDecoder, encode
from antiphon.engine.audio.resample import resample
from antiphon.engine.audio.timbre import timbre_distance
from antiphon.engine.audio.vad import FRAME


def by_telephone(smoothing, decibels, seed):
    """A second of a voice that is a smoothed noise, sent at 8 kHz and passed on in 16 bits."""
    noise = np.convolve(np.random.default_rng(seed).normal(size=8000), np.hanning(smoothing))
    line = resample((noise / noise.std() * 10 ** (decibels / 20)).astype("f"), 8000, INPUT_RATE)
    return PcmDecoder("pcm16").decode(encode(line))[FRAME : 30 * FRAME].reshape(-1, FRAME)


def test_a_voice_on_a_telephone_line_is_no_less_like_itself_for_being_fainter():
    known = by_telephone(3, -20, seed=0)
    as_loud = timbre_distance(known, by_telephone(3, -20, seed=1))
    assert timbre_distance(known, by_telephone(3, -38, seed=1)) < as_loud + 0.5
    assert timbre_distance(known, by_telephone(9, -38, seed=1)) > as_loud + 10
