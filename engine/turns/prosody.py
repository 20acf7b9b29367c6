"""How final the end of an utterance sounds."""

import numpy as np

from antiphon.engine.audio.pcm import INPUT_RATE, Samples

_WINDOW = 640
_HOP = 160
_LOWEST_HZ = 65
_HIGHEST_HZ = 400
_END_FRAMES = 10


def cadence(audio: Samples) -> float:
    """Scores the end of an utterance from -1 (sounds unfinished) to 1 (sounds final).

    Speakers change their pitch and fade when they are done, and hold both level to keep the turn.
    """
    audio = audio[-3 * INPUT_RATE :]
    if len(audio) < _WINDOW:
        return 0.0
    frames = np.lib.stride_tricks.sliding_window_view(audio, _WINDOW)[::_HOP]
    correlation = np.fft.irfft(np.abs(np.fft.rfft(frames, 2 * _WINDOW)) ** 2)
    power = correlation[:, 0] + 1e-9
    shortest = INPUT_RATE // _HIGHEST_HZ
    longest = INPUT_RATE // _LOWEST_HZ
    candidates = correlation[:, shortest:longest]
    voiced = (candidates.max(axis=1) > 0.45 * power) & (power > power.max() / 1000)
    if voiced.sum() < 3 * _END_FRAMES:
        return 0.0
    semitones = -12 * np.log2(shortest + candidates[voiced].argmax(axis=1))
    decibels = 10 * np.log10(power[voiced])
    # A question's rise ends a turn as surely as a statement's fall.
    pitch_change = abs(np.median(semitones) - np.median(semitones[-_END_FRAMES:]))
    fade = np.median(decibels) - np.median(decibels[-_END_FRAMES:])
    return float(np.clip((pitch_change - 2) / 2, -1, 1) + np.clip((fade - 4) / 4, -1, 1)) / 2
