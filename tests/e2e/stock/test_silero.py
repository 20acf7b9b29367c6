"""Silero's recurrent state, over a call far longer than the clips that it was made for."""

import numpy as np
import pytest
import soxr

from antiphon.engine.audio.vad import FRAME, FRAME_S, SileroVad

pytestmark = pytest.mark.slow


def test_a_quiet_yes_after_half_an_hour_of_room_noise_is_heard_like_an_early_one(voiced):
    dice = np.random.default_rng(0)

    def room(seconds):
        hiss = dice.normal(0, 0.002, round(seconds / FRAME_S) * FRAME)
        return np.convolve(hiss, np.full(8, 0.35), "same").astype("f")

    word, answer = soxr.resample(voiced("Yes."), 24_000, 16_000), room(2)
    answer[: len(word)] += 0.03 * word / np.abs(word).max()
    stream = SileroVad().open()

    def voiced_frames(audio):
        return sum(score >= 0.5 for score in stream.score(audio.reshape(-1, FRAME)))

    voiced_frames(room(2))
    early = voiced_frames(answer)
    assert sum(voiced_frames(room(60)) for _ in range(30)) == 0
    late = voiced_frames(answer)
    assert late >= 0.7 * early >= 2
