"""`antiphon talk`, without models."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import soundfile
from click.testing import CliRunner

from antiphon.clients import write_wav
from antiphon.clients.audio import to_base64
from antiphon.demos.call_log import CallLog
from antiphon.demos.realtime_duplex_demo import talk
from tests.clients.doubles import tone


@pytest.fixture
def run_talk(tmp_path):
    write_wav(tmp_path / "question.wav", tone(0.5))

    def run(url, *flags, serve=lambda: None):
        question = ["--input-wav", tmp_path / "question.wav", "--output-dir", tmp_path / "out"]
        with ThreadPoolExecutor() as pool:
            serving = pool.submit(serve)
            result = CliRunner().invoke(talk, ["--url", url, *map(str, question), *flags])
            serving.result()
        return result

    return run


def until_commit(server):
    peer = server.accept()
    peer.greet()
    peer.expect("input_audio_buffer.commit")
    return peer


def test_a_turn_is_printed_as_plain_text_and_saved(scripted, run_talk, tmp_path):
    def serve():
        peer = until_commit(scripted)
        peer.hear("u1", "Hello\x1b]0;title\x07")
        peer.begin("r1")
        peer.speak("r1", "Hi")
        peer.speak("r1", " there")
        peer.finish("r1")

    result = run_talk(scripted.url, "--require-audio", serve=serve)
    assert result.exit_code == 0, result.output
    assert "Hi there" in result.output and "Reply time" in result.output
    assert "\x1b" not in result.output and "\x07" not in result.output
    assert soundfile.info(tmp_path / "out/output.wav").duration == pytest.approx(0.4)
    assert json.loads((tmp_path / "out/summary.json").read_text())["audio_deltas"] == 2
    assert "resume_token" not in (tmp_path / "out/events.jsonl").read_text()


@pytest.mark.parametrize(("flags", "exit_code"), [((), 0), (("--require-audio",), 1)])
def test_no_reply_fails_only_if_audio_is_required(scripted, run_talk, flags, exit_code):
    def serve():
        peer = until_commit(scripted)
        peer.hear("u1", "")
        peer.send("response.listen", response={"metadata": {"reason": "no_speech"}})

    assert run_talk(scripted.url, *flags, serve=serve).exit_code == exit_code


def test_a_reply_that_never_ends_times_out_and_what_came_is_kept(scripted, run_talk, tmp_path):
    def serve():
        peer = until_commit(scripted)
        peer.hear("u1", "Hello")
        peer.begin("r1")
        peer.speak("r1", "Hi")

    result = run_talk(scripted.url, "--timeout-s", "3", serve=serve)
    assert result.exit_code == 1
    assert "--timeout-s" in result.stderr
    assert soundfile.info(tmp_path / "out/output.wav").duration == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "antiphon serve"),
        (("--input-wav", "missing.wav"), "missing.wav"),
        (("--ref-audio", "missing.wav"), "missing.wav"),
        (("--url", "localhost"), "not a server address"),
    ],
)
def test_a_mistake_gets_one_line_and_overwrites_nothing(run_talk, dead_url, tmp_path, flags, cause):
    result = run_talk(dead_url, *flags)
    assert result.exit_code == 1
    assert len(result.output.splitlines()) == 1 and cause in result.output
    assert not (tmp_path / "out/output.wav").exists()


def test_the_summary_times_the_reply_from_the_end_of_speech_and_splits_gaps_at_the_commit():
    now = [0.0]
    log = CallLog(lambda: now[0])
    delta = {"type": "response.audio.delta", "response_id": "r1", "delta": to_base64(tone(0.1))}
    log.mark_speech_end(in_s=1)
    for now[0] in (1.5, 1.6):
        log.add(delta)
    now[0] = 1.7
    log.mark_commit()
    for now[0] in (1.8, 2.2):
        log.add(delta)
    summary = log.summary()
    assert summary["reply_ms"] == 500
    assert summary["delta_gaps_ms"] == {
        "before_commit": {"count": 1, "median": 100, "max": 100},
        "after_commit": {"count": 2, "median": 300, "max": 400},
    }


@pytest.mark.parametrize(("voice_end_ms", "reply_ms"), [(1_600, 1_100), (2_300, 500)])
def test_noise_after_the_last_word_is_not_taken_for_speech(voice_end_ms, reply_ms):
    now = [0.0]
    log = CallLog(lambda: now[0])
    now[0] = 1.0
    log.mark_speech_end(in_s=2.2)
    log.add({"type": "input_audio_buffer.speech_stopped", "voice_end_ms": voice_end_ms})
    now[0] = 3.7
    log.add({"type": "response.audio.delta", "response_id": "r1", "delta": to_base64(tone(0.1))})
    assert log.summary()["reply_ms"] == reply_ms
