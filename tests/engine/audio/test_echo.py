import numpy as np
import pytest

from antiphon.engine.audio import echo_finder
from antiphon.engine.audio.echo import EchoCanceller
from antiphon.engine.audio.echo_match import Match
from antiphon.engine.audio.pcm import INPUT_RATE, OUTPUT_RATE
from antiphon.engine.audio.resample import resample

BEGINS_S, CHUNK = 1, 320


def babble(seconds, seed, rate=INPUT_RATE):
    """Noise that swells and fades as syllables do."""
    time = np.arange(round(seconds * rate)) / rate
    noise = np.random.default_rng(seed).normal(0, 0.15, len(time))
    return (noise * np.sin(np.pi * 4 * time) ** 2).astype("f")


REPLY = babble(14, seed=1, rate=OUTPUT_RATE)


def echo(delay_s):
    returned = 0.2 * resample(REPLY, OUTPUT_RATE, INPUT_RATE)
    return np.pad(returned, (round((BEGINS_S + delay_s) * INPUT_RATE), 0))[: 14 * INPUT_RATE]


def call(sound):
    """What the microphone heard, and the same with the echo subtracted."""
    heard = (sound + np.random.default_rng(2).normal(0, 0.0005, len(sound))).astype("f")
    canceller = EchoCanceller()
    canceller.played(REPLY, 100 + BEGINS_S)
    cleaned = []
    for start in range(0, len(heard), CHUNK):
        canceller.captured(CHUNK / INPUT_RATE, 100 + (start + CHUNK) / INPUT_RATE)
        cleaned.append(canceller.clean(heard[start : start + CHUNK])[1])
    cleaned.append(canceller.clean(heard[:0], last=True)[1])
    return heard, np.concatenate(cleaned)


def removed_db(heard, cleaned, start_s, end_s):
    part = slice(round(start_s * INPUT_RATE), round(end_s * INPUT_RATE))
    return 10 * np.log10(heard[part].var() / cleaned[part].var())


@pytest.mark.parametrize("delay_s", [0.02, 0.4, 0.7, 1.2, 1.45])
def test_an_echo_is_found_and_subtracted_however_late_it_comes(delay_s):
    heard, cleaned = call(echo(delay_s)[: 5 * INPUT_RATE])
    assert len(cleaned) == len(heard) and removed_db(heard, cleaned, 4, 5) > 15


@pytest.mark.parametrize("after_s", [-0.3, 0.2, 2])
def test_a_caller_on_a_line_without_echo_is_left_untouched(after_s):
    word = np.pad(babble(0.5, seed=3), (round((BEGINS_S + after_s) * INPUT_RATE), INPUT_RATE))
    heard, cleaned = call(word)
    assert np.array_equal(heard, cleaned)


def test_an_echo_that_begins_in_mid_call_or_moves_is_found_again():
    sound = echo(0.2)
    sound[: 4 * INPUT_RATE] = 0
    sound[8 * INPUT_RATE :] = echo(0.9)[8 * INPUT_RATE :]
    heard, cleaned = call(sound)
    assert removed_db(heard, cleaned, 7, 8) > 15 and removed_db(heard, cleaned, 13, 14) > 15


def test_cancelling_stops_once_the_echo_has_gone():
    sound = echo(0.2)
    sound[4 * INPUT_RATE :] = 0
    heard, cleaned = call(sound)
    assert removed_db(heard, cleaned, 3, 4) > 15
    assert np.array_equal(heard[11 * INPUT_RATE :], cleaned[11 * INPUT_RATE :])


def test_a_loud_caller_whose_first_sound_matches_is_soon_left_untouched_again():
    start = round((BEGINS_S + 0.2) * INPUT_RATE)
    alike = 4 * echo(0.2)[: start + INPUT_RATE * 2 // 5]
    heard, cleaned = call(np.concatenate([alike, babble(3, seed=3)]))
    assert not np.array_equal(heard, cleaned)
    assert np.array_equal(heard[start + INPUT_RATE :], cleaned[start + INPUT_RATE :])


def test_an_echo_as_loud_as_a_caller_is_still_subtracted():
    heard, cleaned = call(4 * echo(0.2)[: 5 * INPUT_RATE])
    assert removed_db(heard, cleaned, 2, 5) > 15


@pytest.mark.parametrize(("gain", "is_echo"), [(0.2, True), (0.8, False)])
def test_a_weak_match_counts_only_for_a_faint_sound(monkeypatch, gain, is_echo):
    monkeypatch.setattr(echo_finder, "best_match", lambda *_: Match(4000, peak=5.5, spread=2.3))
    word = np.pad(gain * babble(0.8, seed=3), (round((BEGINS_S + 0.2) * INPUT_RATE), 0))
    assert np.array_equal(*call(word)) != is_echo
