"""The resampler: what it holds back, and that cutting a stream changes nothing."""

import numpy as np
import psutil
import pytest

from antiphon.engine.audio.resample import Resampler, resample

RATES = [(8_000, 16_000), (24_000, 16_000), (24_000, 8_000), (22_050, 24_000), (191_999, 16_000)]


def sine(hz, rate):
    return np.sin(np.arange(rate) * 2 * np.pi * hz / rate).astype("f")


@pytest.mark.parametrize(("source", "target"), RATES)
def test_each_stream_comes_out_whole_and_in_time_however_it_is_cut(source, target):
    audio, resampler = sine(700, source), Resampler(source, target)
    whole = resample(audio, source, target)
    assert whole[200:-200] == pytest.approx(sine(700, target)[200:-200], abs=1e-3)
    for cuts in ([0, 1, 3, 500, 501, 7_000], [4_000]):
        parts = [*map(resampler.push, np.split(audio, cuts)), resampler.flush()]
        assert np.array_equal(np.concatenate(parts), whole)


@pytest.mark.parametrize(("source", "target"), RATES)
def test_at_most_five_milliseconds_are_held_back(source, target):
    resampler, taken, given = Resampler(source, target), 0, 0
    for chunk in np.array_split(sine(700, source), 50):
        taken, given = taken + len(chunk), given + len(resampler.push(chunk))
        assert taken / source - given / target < 0.005


@pytest.mark.parametrize("length", [0, 1, 5, 33])
def test_a_stream_shorter_than_the_filter_keeps_its_length(length):
    assert len(resample(np.ones(length, "f"), 8_000, 16_000)) == 2 * length


def test_a_tone_that_the_new_rate_cannot_hold_is_removed():
    assert resample(sine(4_400, 24_000), 24_000, 8_000)[200:-200].std() < 1e-4


def test_streams_start_no_threads():
    before = psutil.Process().num_threads()
    streams = [Resampler(8_000, 16_000) for _ in range(20)]
    for stream in streams:
        stream.push(sine(700, 8_000))
    assert psutil.Process().num_threads() - before < len(streams)
