"""The client and the programs built on it, on the real models over a real socket."""

import json
import subprocess
import sys
from contextlib import closing

import pytest
import soundfile
from click.testing import CliRunner

from antiphon.cli.evaluate import evaluate
from antiphon.clients import DuplexClient, VirtualSpeaker, write_wav
from antiphon.demos import barge_in_agent, realtime_duplex_demo
from tests.clients.doubles import Relay


def run_script(module, *arguments):
    command = [sys.executable, module.__file__, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_talk_has_a_question_voiced_and_saves_the_answer(real_server, tmp_path):
    flags = ["--url", real_server.ws_url, "--output-dir", tmp_path, "--require-audio"]
    printed = run_script(realtime_duplex_demo, *flags, "--say", "What is the capital of France?")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert "France" in " ".join(summary["caller"])
    assert "Paris" in summary["assistant"][-1] and "Paris" in printed
    assert summary["errors"] == []
    assert abs(soundfile.read(tmp_path / "output.wav")[0]).max() > 0.1


def test_the_agent_is_interrupted_and_answers_the_new_question(real_server, voiced, tmp_path):
    files = tmp_path / "first.wav", tmp_path / "second.wav"
    write_wav(files[0], voiced("Tell me a long story about a fox."))
    write_wav(files[1], voiced("Wait, what is the capital of France?"))
    printed = run_script(barge_in_agent, "--url", real_server.ws_url, *files)
    assert "cannot call tools" not in printed
    question, _, answer = printed.partition("[interrupted]")[2].rpartition("Assistant:")
    assert "France" in question
    assert "Paris" in answer and "[interrupted]" not in answer


@pytest.mark.anyio
async def test_a_reply_survives_a_cut_connection_with_nothing_lost_or_repeated(real_server):
    text = "One, two, three, four, five, six."
    with closing(Relay(real_server.port)) as relay:
        async with DuplexClient(relay.url, speaker=VirtualSpeaker()) as client:
            events = client.events()
            response = await client.say(text)
            await anext(response.audio())
            relay.cut()
            assert await response.wait() == "completed"
    seen = [event async for event in events]
    assert {"type": "client.reconnected", "resumed": True} in seen
    assert [event for event in seen if event["type"] == "error"] == []
    assert response.transcript == text
    last = [event for event in seen if event["type"] == "response.audio.delta"][-1]
    sent_ms = last["metadata"]["audio_duration_ms"]
    assert len(response.samples) / 24 == pytest.approx(sent_ms, abs=5)


@pytest.mark.anyio
async def test_history_carries_a_conversation_into_a_new_session(real_server):
    async with DuplexClient(real_server.ws_url) as client:
        await (await client.ask("My dog is called Biscuit. Just say okay.")).wait()
    assert [item["role"] for item in client.history] == ["user", "assistant"]
    async with DuplexClient(real_server.ws_url, history=client.history) as successor:
        response = await successor.ask("What is my dog called?")
        await response.wait()
    assert "Biscuit" in response.transcript
    assert successor.history[:2] == client.history


def test_eval_measures_a_turn_and_a_barge_in_and_draws_them(real_server, tmp_path):
    outputs = ["--json", str(tmp_path / "results.json"), "--timelines", str(tmp_path)]
    flags = ["--url", real_server.ws_url, "-n", "1", "--patience-s", "60", *outputs]
    result = CliRunner().invoke(evaluate, ["turns", "bargein", *flags])
    assert result.exit_code == 0, result.output
    scenarios = json.loads((tmp_path / "results.json").read_text())["scenarios"]
    assert scenarios["turns"]["summary"]["answered"] == 1
    assert scenarios["bargein"]["summary"]["stopped"] == 1
    assert {path.name for path in tmp_path.glob("*.png")} == {"turns-001.png", "bargein-001.png"}
