"""The server as a process: its log and its shutdown."""

import base64
import json
import signal
import sys
from pathlib import Path

import anyio
import httpx
import pytest
from websockets.exceptions import InvalidStatus

from tests.doubles.caller import AUDIO, DONE, DUPLEX, GA, pcm, user_text
from tests.doubles.stages import COUNT, tones
from tests.realtime.sockets import dial, eventually
from tests.server_process import server_process

pytestmark = pytest.mark.anyio
needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def scripted_process(*flags):
    env = {"PYTHONPATH": str(Path(__file__).parents[2])}
    return server_process(*flags, env=env, command=("-m", "tests.realtime.scripted_server"))


async def test_the_log_has_ids_and_no_secrets_audio_or_words():
    key = "sk-correct-horse"
    headers = {"Authorization": f"Bearer {key}"}
    with scripted_process(
        "--api-key", key, "--log-format", "json", "--log-level", "debug"
    ) as server:
        minting = f"{server.http_url}/v1/realtime/client_secrets"
        secret = httpx.post(minting, headers=headers, trust_env=False).json()["value"]
        protocols = ["realtime", f"openai-insecure-api-key.{secret}"]
        with pytest.raises(InvalidStatus):
            async with dial(server.ws_url, GA, {"Authorization": "Bearer sk-mistyped"}):
                pass
        async with dial(server.ws_url, f"{DUPLEX}&key={key}", subprotocols=protocols) as caller:
            await caller.update(instructions="Tangerine.", turn_taking={"echo_cancellation": False})
            await caller.send("conversation.item.create", item=user_text("Marzipan."))
            await caller.refusal("Marzipan")
            await caller.speak("coffee please")
            response_id = (await caller.until(DONE))["response"]["id"]
            await caller.socket.send(b"Marzipan \xff", text=True)
            assert await caller.closed() == 1007
        log = server.log
    greeting, records = caller.events[0], [json.loads(line) for line in log.splitlines()]
    (ended,) = [record for record in records if record["message"] == "response ended"]
    assert (ended["session_id"], ended["response_id"]) == (greeting["session_id"], response_id)
    assert caller.transcripts() == ["coffee please"] and "Swordfish" in caller.spoken()
    audio = (
        base64.b64encode(pcm(tones("coffee"))).decode()[:40],
        caller.seen(AUDIO)[0]["delta"][:40],
    )
    words = "Tangerine", "Marzipan", "coffee", "Swordfish", "Traceback"
    private = key, secret, "sk-mistyped", greeting["resume_token"], *audio, *words
    assert [each for each in private if each in log] == []


@needs_signals
async def test_sigterm_warns_refuses_new_calls_and_lets_replies_finish_within_the_limit():
    with scripted_process("--drain-s", 3) as server:
        url = server.ws_url
        async with dial(url) as idle, dial(url) as endless, dial(url, f"{DUPLEX}&model=m") as brief:
            await endless.request("response.create", AUDIO, response={"say": COUNT * 9})
            await brief.request("response.create", AUDIO, response={"say": "One two three four."})
            server.process.send_signal(signal.SIGTERM)
            assert (await brief.until("session.draining"))["within_s"] == 3
            health = httpx.get(f"{server.http_url}/health", trust_env=False)
            assert (health.status_code, health.json()["status"]) == (503, "draining")
            with pytest.raises(InvalidStatus, match="503"):
                async with dial(url):
                    pass
            assert [await caller.closed() for caller in (idle, brief, endless)] == [1001] * 3
        assert await anyio.to_thread.run_sync(server.process.wait, 20) == 0
        assert "Traceback" not in server.log
    assert brief.statuses() == ["completed"] and brief.events[-1]["reason"] == "server_shutdown"
    assert endless.statuses() == ["cancelled"]
    error = idle.events[-1]["error"]
    assert (error["type"], error["code"]) == ("server_error", "server_shutdown")


@needs_signals
async def test_a_second_ctrl_c_does_not_wait_for_the_drain():
    with scripted_process("--drain-s", 600) as server:
        async with dial(server.ws_url, f"{DUPLEX}&model=m") as caller:
            await caller.request("response.create", AUDIO, response={"say": COUNT * 40})
            server.process.send_signal(signal.SIGINT)
            await caller.until("session.draining")
            server.process.send_signal(signal.SIGINT)
            await eventually(lambda: server.process.poll() is not None)
        assert server.process.returncode == 0 and "Traceback" not in server.log
