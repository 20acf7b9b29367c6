"""The measures on calls whose answers are known, and the driver against a scripted server."""

import asyncio
import base64

import numpy as np
import pytest
from click.testing import CliRunner

from antiphon.cli.evaluate import evaluate
from antiphon.clients import AudioError, write_wav
from antiphon.clients.audio import from_pcm16, speech_span
from antiphon.clients.evaluation import (
    CallRecord,
    Clip,
    Line,
    Trial,
    Utterance,
    draw_timeline,
    format_table,
    load_clips,
    measures,
    place_call,
    run_scenario,
    summarize,
)
from tests.clients.doubles import tone


def call_with(*audible, events=()):
    """The caller speaks from second 2 to second 3, and the reply is audible over these spans."""
    frames = np.concatenate([np.zeros(0), *(np.arange(*span, 0.01) for span in audible)])
    return CallRecord(tone(6), tone(6), [Utterance(2, 3)], list(events), {"r1": frames})


def delta(at_s):
    return {"type": "response.audio.delta", "response_id": "r1", "at_s": at_s, "duration_s": 0.2}


def done(at_s, status):
    return {"type": "response.done", "at_s": at_s, "response": {"status": status}}


def test_reply_time_runs_from_the_callers_last_sound_to_the_replys_first():
    verdict = measures.measure_turn(call_with((3.7, 5)))
    assert verdict == {"answered": True, "cut_in": False, "reply_ms": 700, "stalled": False}


def test_cutting_in_or_silence_earns_no_reply_time():
    early, silent = measures.measure_turn(call_with((2.5, 5))), measures.measure_turn(call_with())
    assert (early["cut_in"], early["reply_ms"]) == (True, None)
    assert (silent["answered"], silent["reply_ms"]) == (False, None)


def test_late_audio_is_a_stall_but_a_hold_is_not():
    hold = {"type": "overlap.decision", "at_s": 4.1}
    assert measures.starved_s(call_with(events=[delta(4), delta(4.5)])) == pytest.approx(0.3)
    assert measures.starved_s(call_with(events=[delta(4), hold, delta(4.5)])) == 0


def test_a_cancelled_reply_is_stopped_and_not_kept():
    record = call_with((0.5, 2.305), events=[done(2.9, "cancelled")])
    assert measures.measure_interruption(record)["stop_ms"] == 300
    assert measures.measure_tolerance(record)["kept"] is False


def test_a_held_reply_that_goes_on_is_kept_and_not_stopped():
    record = call_with((0.5, 2.305), (3.2, 6))
    assert measures.measure_tolerance(record)["gap_ms"] == 900
    assert measures.measure_interruption(record)["stopped"] is False


def test_a_reply_that_finishes_under_a_long_noise_was_kept():
    record = call_with((0.5, 2.6), events=[done(2.5, "completed")])
    assert measures.measure_tolerance(record)["kept"]


def test_a_reply_that_stopped_by_itself_earns_no_credit():
    verdict = measures.measure_interruption(call_with((0.5, 1), events=[done(1, "cancelled")]))
    assert verdict == {"stopped_early": True, "stopped": None, "stop_ms": None}


def test_a_summary_counts_failures_and_leaves_out_what_does_not_apply():
    trials = [Trial("a", {"answered": ms is not None, "reply_ms": ms}) for ms in (500, 700, None)]
    summary = summarize([*trials, Trial("b", error="full")])
    assert summary == {
        "calls": 4,
        "failed": 1,
        "answered": 0.667,
        "reply_ms_p50": 600,
        "reply_ms_p90": 680,
    }
    assert format_table({"turns": summary}).split()[-5:] == ["reply", "600", "ms", "680", "ms"]


def test_clips_come_from_nested_folders_and_a_silent_one_is_named(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "notes.txt").write_text("not audio")
    write_wav(tmp_path / "deep/a.WAV", np.pad(tone(1), 48_000))
    [clip] = load_clips([tmp_path])
    assert (clip.start_s, clip.end_s) == pytest.approx((0.25, 1.25), abs=0.02)
    write_wav(tmp_path / "quiet.wav", np.zeros(24_000))
    with pytest.raises(AudioError, match=r"quiet\.wav is silent"):
        load_clips([tmp_path])


def test_a_hesitation_goes_between_words():
    clip = Clip.of("two words", np.concatenate([tone(1.2), np.zeros(2400, "f"), tone(1.7)]))
    paused = clip.hesitating(1)
    assert not paused.samples[round(1.2 * 24_000) : round(2.3 * 24_000)].any()
    assert paused.end_s == pytest.approx(clip.end_s + 1)


def test_a_timeline_takes_a_title_that_looks_like_a_formula(tmp_path):
    draw_timeline(call_with((3.5, 5)), tmp_path / "call.png", r"$5 \nonsense{ $6")
    assert (tmp_path / "call.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.anyio
async def test_the_microphone_carries_the_echo_of_what_was_played(scripted):
    def serve():
        peer = scripted.accept()
        peer.greet()
        peer.expect("input_audio_buffer.append")
        peer.begin("r1")
        peer.speak("r1", "Hello", duration_ms=500)
        return peer

    serving = asyncio.create_task(asyncio.to_thread(serve))
    async with place_call(Line(scripted.url, echo_db=-6)) as call:
        peer = await serving
        assert await call.wait_for(lambda: call.speaker.played_ms("r1") == 500, 30)
        enough = call.now() / 0.2 + 3
        assert await call.wait_for(lambda: sum("audio" in e for e in peer.received) > enough, 30)
    sent = from_pcm16(b"".join(base64.b64decode(e["audio"]) for e in peer.received if "audio" in e))
    start_s, end_s = speech_span(sent, 24_000)
    assert end_s - start_s == pytest.approx(0.5, abs=0.03)
    assert np.abs(sent).max() == pytest.approx(0.15, abs=0.01)


@pytest.mark.anyio
async def test_a_call_that_drops_is_a_failed_trial(scripted):
    def serve():
        peer = scripted.accept()
        peer.greet()
        peer.expect("input_audio_buffer.append")
        peer.connection.close()

    running = run_scenario("turns", Line(scripted.url), [Clip.of("tone", tone(1))])
    [trial], _ = await asyncio.gather(running, asyncio.to_thread(serve))
    assert "connection was lost" in trial.error


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "antiphon serve"),
        (("--requests", "missing.wav"), "missing.wav"),
        (("noise",), "--noises"),
        (("--session", "[1]"), "JSON object"),
    ],
)
def test_eval_names_a_mistake(dead_url, flags, cause):
    result = CliRunner().invoke(evaluate, ["--url", dead_url, *flags])
    assert result.exit_code != 0
    assert cause in result.output.splitlines()[-1]
