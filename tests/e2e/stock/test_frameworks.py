import base64
import threading
from http.server import ThreadingHTTPServer

import pytest

from tests.doubles.caller import AUDIO, DONE
from tests.e2e.real_server.test_agent_tool import ChatEndpoint
from tests.e2e.stock.environments import run_program
from tests.e2e.stock.tap import tapped
from tests.server_process import server_process

pytestmark = [pytest.mark.slow, pytest.mark.long]


def test_agents_takes_a_spoken_turn(tap, recording):
    report = run_program("agents", "agents_call", tap.url, recording())
    assert not report["errors"] and report["audio_bytes"] > 24_000
    (_, question), (_, answer) = report["history"]
    assert "France" in question and "Paris" in answer
    tap.assert_valid_ga()


def test_agents_barges_in_and_calls_a_tool(recording):
    questions = recording("Tell me a long story."), recording("What time is it in London?")
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatEndpoint) as endpoint:
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        llm = ["--llm-url", f"http://127.0.0.1:{endpoint.server_port}/v1", "--llm-model", "script"]
        with server_process(*llm) as server, tapped(server) as tap:
            report = run_program("agents", "agents_call", tap.url, *questions)
        endpoint.shutdown()
    assert not report["errors"] and not tap.seen("error")
    assert "audio_interrupted" in report["events"] and report["zones"] == ["UTC"]
    statuses = [event["response"]["status"] for event in tap.seen(DONE)]
    assert statuses == ["cancelled", "completed", "completed"]
    assert report["history"][-1] == ["assistant", "It is half past nine."]
    tap.assert_valid_ga()


def test_livekit_greets_answers_and_edits_the_history(tap, recording):
    report = run_program("livekit", "livekit_call", tap.url, recording())
    assert not report["errors"] and report["greeting"]["audio_s"] > 0.2
    assert "France" in report["heard"][0]
    assert "Paris" in report["answer"]["text"] and report["answer"]["audio_s"] > 0.3
    assert [role for role, _ in report["history"]] == ["user", "assistant", "user"]
    tap.assert_valid_ga()


def test_pipecat_greets_and_answers(tap, recording):
    report = run_program("pipecat", "pipecat_call", tap.url, recording())
    greeting, answer = report["replies"]
    assert not report["errors"] and not tap.seen("error") and "France" in report["heard"][0]
    assert greeting["audio_bytes"] and answer["audio_bytes"] and "Paris" in answer["text"]
    tap.assert_valid_ga()


@pytest.mark.parametrize(("socket", "sockets"), [("keep", 1), ("drop", 2)])
def test_vllm_omni_hears_the_whole_reply_once(tap, recording, socket, sockets):
    report = run_program("vllm_omni", "vllm_omni_call", tap.url, recording(rate=16_000), socket)
    assert report["decision"] == "speak" and "Paris" in report["text"]
    assert report["sockets"] == sockets == len(tap.seen("session.resumed")) + 1
    sent = {e["server_event_seq"]: base64.b64decode(e["delta"]) for e in tap.seen(AUDIO)}
    assert report["audio_bytes"] == sum(map(len, sent.values())) > 24_000
    assert tap.seen("session.closed") and not tap.seen("error")
