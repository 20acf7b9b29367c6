"""The chunk policies, fed one distinct frame at a time on a controlled clock."""

import itertools

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from antiphon.engine.settings.speech import TtsSettings
from antiphon.engine.tts.chunking import ChunkController, PlaybackCursor, choose_policy, first_chunk
from antiphon.engine.tts.voice import Framing

CODEC = Framing(frame_s=0.08, smallest=2, steady=25)
POLICIES = ["first", "ramp", "adaptive"]
# Fast frames build up a buffer and a large target; then a stall drops it below what is pending.
SPIKE = [0.016] * 14 + [3.0] + [0.016] * 60

frame_times = st.lists(st.floats(0.001, 0.2) | st.sampled_from([0.016, 0.016, 3.0]), max_size=150)


def policy(name, streams=1, **options):
    return choose_policy(TtsSettings(chunk_policy=name, **options), CODEC, streams)


def drive(controller, times):
    """(the frame that set it off, chunk) for each emit, then the flush."""
    clock = itertools.accumulate(times)
    emits = [(frame, controller.push(frame, now)) for frame, now in enumerate(clock)]
    return [emit for emit in emits if emit[1]], controller.flush()


def sizes(chosen, times):
    return [len(chunk) for _, chunk in drive(ChunkController(chosen), times)[0]]


def check_no_frame_is_lost_or_late(controller, times):
    emits, tail = drive(controller, times)
    assert [frame for _, chunk in emits for frame in chunk] + tail == list(range(len(times)))
    assert all(chunk[-1] == newest for newest, chunk in emits)
    assert controller.flush() == []


@pytest.mark.parametrize("name", POLICIES)
@settings(derandomize=True, deadline=None, max_examples=150)
@given(times=frame_times, streams=st.integers(1, 12))
@example(times=SPIKE, streams=1)
def test_chunks_join_to_exactly_the_frames_and_ship_all_that_is_pending(name, times, streams):
    check_no_frame_is_lost_or_late(ChunkController(policy(name, streams)), times)


@pytest.mark.parametrize("keeps_the_rest", [True, False])
def test_that_property_fails_when_only_the_target_size_is_shipped(keeps_the_rest):
    class ShipsOnlyTheTarget(ChunkController):
        def push(self, frame, now):
            target = self.policy.target(now)
            chunk = super().push(frame, now)
            if keeps_the_rest:
                self._pending += chunk[target:]
            return chunk[:target]

    with pytest.raises(AssertionError):
        check_no_frame_is_lost_or_late(ShipsOnlyTheTarget(policy("adaptive")), SPIKE)


@settings(derandomize=True, deadline=None)
@given(times=frame_times)
def test_adaptive_targets_never_shrink_or_pass_the_steady_size(times):
    adaptive, targets = policy("adaptive"), []
    record = adaptive.record
    adaptive.record = lambda target, *rest: (targets.append(target), record(target, *rest))
    assert all(size <= CODEC.steady for size in sizes(adaptive, times))
    assert targets == sorted(targets)


def test_an_overshoot_does_not_raise_the_floor():
    adaptive = policy("adaptive", chunk_growth_ms=10_000)
    # The third chunk overshoots its target of 6, so the fourth is 6 + 2 and not 9 + 2.
    assert sizes(adaptive, SPIKE)[:4] == [2, 4, 9, 8]


def test_the_steady_size_is_kept_once_reached():
    chunks = sizes(policy("adaptive"), [0.016] * 30 + [9.0] + [0.2] * 70)
    assert chunks[3:] == [25, 25, 25]


@pytest.mark.parametrize(
    ("frame_time", "expected"), [(0.016, [2, 4, 11, 25, 25]), (0.1501, [2, 4, 14, 24, 25])]
)
def test_adaptive_grows_for_fast_and_slow_talkers(frame_time, expected):
    assert sizes(policy("adaptive"), [frame_time] * 80)[:5] == expected


def test_fixed_policies_follow_their_table():
    times = [0.01] * 90
    assert sizes(policy("ramp"), times) == [4, 4, 8, 16, 25, 25]
    assert sizes(policy("ramp", chunk_ramp=(1, 3), chunk_frames=40), times) == [1, 3, 40, 40]
    assert sizes(policy("first"), times) == [2, 25, 25, 25]


def test_the_first_chunk_grows_with_load():
    assert [first_chunk(CODEC, streams, 8) for streams in (0, 1, 2, 4, 8, 99)] == [
        2,
        2,
        4,
        8,
        16,
        16,
    ]
    assert first_chunk(CODEC, 5, capacity=0) == 2
    assert first_chunk(Framing(0.08, 2, 2), 1, 8) == 1


def test_a_ramp_of_one_size_is_refused():
    with pytest.raises(ValueError, match="two or more"):
        TtsSettings(chunk_ramp=(4,))


def test_underrun_sums_the_audible_gaps():
    cursor = PlaybackCursor()
    for now in (10.0, 10.5, 12.004, 13.304):
        cursor.arrive(1.0, now)
    assert cursor.underrun_s == pytest.approx(0.3)
