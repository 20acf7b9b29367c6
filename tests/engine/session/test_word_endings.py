"""The last transcription may start as a word fades, but only where no consonant can be lost."""

import numpy as np
import pytest

from antiphon.engine.audio.pcm import INPUT_RATE
from antiphon.engine.audio.resample import resample
from antiphon.engine.audio.vad import FRAME
from antiphon.engine.session.hearing.front_end import ScoredFrame
from antiphon.engine.session.hearing.utterance import PAUSE, Utterance

LOUD, FAINT = -20.0, -42.0


def vowel(frames):
    time = np.arange(frames * FRAME) / INPUT_RATE
    return sum(np.sin(2 * np.pi * 125 * n * time) / n**1.5 for n in range(1, 60)).astype("f")


def hiss(frames):
    return np.diff(np.random.default_rng(0).normal(size=frames * FRAME + 1)).astype("f")


def by_telephone(audio):
    return resample(resample(audio, INPUT_RATE, 8000), 8000, INPUT_RATE)


def frames_before_the_first_try(ending, line=lambda audio: audio):
    """A word of ten loud frames and four faint ones, and then a pause."""
    audio = line(np.concatenate([0.1 * vowel(10), 0.008 * ending(4), np.zeros(9 * FRAME, "f")]))
    utterance = Utterance([], 0.0)
    for index, frame in enumerate(audio.reshape(-1, FRAME)[: 14 + PAUSE]):
        voiced = index < 14
        level = LOUD if index < 10 else FAINT if voiced else -90.0
        utterance.add(ScoredFrame(frame, float(voiced), level=level), voiced)
        if utterance.fading:
            return index + 1
    return None


def test_a_fading_vowel_is_tried_at_once():
    assert frames_before_the_first_try(vowel) == 11


def test_a_last_hiss_is_heard_out():
    assert frames_before_the_first_try(hiss) == 15


@pytest.mark.parametrize("ending", [vowel, hiss])
def test_on_a_telephone_line_any_ending_is_heard_out_and_a_little_more(ending):
    assert frames_before_the_first_try(ending, by_telephone) == 16
