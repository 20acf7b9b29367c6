"""Real telephone software calls the default models, and is called by them."""

import io
import subprocess
import sys

import httpx
import pytest
import soundfile

from antiphon.realtime.recording.format import read_recording
from tests.e2e.calls import PATIENT
from tests.e2e.sip.peers import baresip, kamailio, wait_until
from tests.server_process import free_port, server_process

pytestmark = [pytest.mark.slow, pytest.mark.long]

AGENT = """
instructions = "You answer the phone for a hotel. Keep your answers short."
greeting = "Harbour Hotel, good evening. {more}"

[[transfer]]
to = "{desk}"
"""
MORE = "We are open all year, and we have many fine rooms with a view of the sea. " * 4


@pytest.fixture
def words_in(real_server):
    def transcribe(audio, rate):
        soundfile.write(file := io.BytesIO(), audio, rate, format="WAV")
        url = f"{real_server.http_url}/v1/audio/transcriptions"
        return httpx.post(url, files={"file": file.getvalue()}, timeout=120).json()["text"].lower()

    return transcribe


def test_a_caller_interrupts_is_answered_presses_keys_and_is_transferred(
    tmp_path, voiced, words_in
):
    question = voiced("Excuse me, what is the capital of France?")
    request = voiced("Can I speak to a person, please?")
    port, agent, calls = free_port(), tmp_path / "hotel.toml", tmp_path / "calls"
    with baresip(tmp_path / "desk", "desk") as desk, baresip(tmp_path / "in", "guest") as guest:
        agent.write_text(AGENT.format(more=MORE, desk=desk.address))
        with server_process("--sip-port", port, "--agent", agent, "--record-dir", calls, *PATIENT):
            guest.command("dial", f"sip:hotel@127.0.0.1:{port}")
            wait_until(lambda: (abs(guest.heard()) > 0.02).sum() > 1.2 * guest.rate)
            guest.say(question)
            wait_until(lambda: not guest.hears_sound(0.3))
            answer = guest.hear_out()
            guest.command("sndcode", "42#")
            wait_until(guest.hears_sound)
            guest.say(request)
            wait_until(lambda: desk.events("CALL_ESTABLISHED"))
            wait_until(lambda: guest.events("CALL_CLOSED"))
            assert not desk.events("CALL_CLOSED")
    assert "paris" in words_in(answer, guest.rate)
    entries = read_recording(next(calls.iterdir())).entries
    cut = next(entry["text"] for entry in entries if entry["type"] == "cut")
    assert cut.startswith("Harbour Hotel") and len(cut) < len(MORE)
    assert "(Pressed on the keypad: 42#)" in [entry.get("text") for entry in entries]
    assert entries[-1]["reason"] == "transferred"


def test_the_call_command_registers_with_a_pbx_and_calls_out_through_it(tmp_path, voiced, words_in):
    hello = voiced("Hello?")
    (agent := tmp_path / "agent.toml").write_text('greeting = "Good evening, your room is ready."')
    with (
        kamailio(tmp_path) as (pbx, registration_of),
        baresip(tmp_path / "guest", "5550100", "G722", pbx) as guest,
    ):
        registration_of("5550100")
        flags = f"--sip-port 0 --sip-server {pbx} --sip-user hotel --sip-password swordfish".split()
        command = [sys.executable, "-m", "antiphon.cli", "call", "555-0100", "--agent", agent]
        command += [*flags, "--sip-register", "--asr", "openai/whisper-base", *PATIENT]
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as call:
            try:
                wait_until(lambda: guest.events("CALL_ESTABLISHED") or call.poll(), 300)
                guest.say(hello)
                greeting = guest.hear_out()
                registration_of("hotel")
                guest.command("hangup")
                printed = call.communicate(timeout=60)[0]
            finally:
                call.kill()
    assert "room is ready" in words_in(greeting, guest.rate)
    assert "They:  Hello" in printed and printed.endswith("Outcome: client_close\n")
