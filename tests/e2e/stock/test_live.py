"""Unmodified Live clients: a greeting, a spoken turn, an interruption and a tool call."""

import base64

import anyio
import pytest
from openai import AsyncOpenAI

from tests.doubles.caller import pcm
from tests.doubles.receptionist import INTERRUPTION, REQUEST, receptionist
from tests.doubles.stages import COUNT, tones
from tests.e2e.stock.environments import run_program
from tests.e2e.stock.programs.microphone import Microphone
from tests.realtime.live.caller import CLOCK, HEARD, SAID
from tests.realtime.sockets import serving

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


@pytest.fixture
def recordings(tmp_path):
    for text in (REQUEST, INTERRUPTION):
        (tmp_path / text).write_bytes(pcm(tones(text, 24_000)))
    return tmp_path / REQUEST, tmp_path / INTERRUPTION


@pytest.mark.parametrize("client", ["livekit", "pipecat"])
async def test_a_framework_holds_a_live_call(client, recordings):
    script = receptionist()
    async with serving(script) as server:
        program = (client, f"{client}_live_call", server.url, *recordings)
        report = await anyio.to_thread.run_sync(run_program, *program)
    assert not report["errors"] and report["calls"] == ["clock"]
    assert [text.strip() for text in report["heard"]] == [REQUEST, INTERRUPTION]
    greeting, cut, answer = (reply.strip() for reply in report["replies"])
    assert (greeting, answer) == ("Welcome.", "It is noon.")
    assert COUNT.startswith(cut) and "twenty" not in cut
    assert "12:00" in script.llm.prompt()[-1][1]


async def test_the_openai_sdk_holds_a_live_call(recordings):
    microphone, text = Microphone(), {HEARD: "", SAID: ""}
    async with serving(receptionist(), api_key="key") as server:
        client = AsyncOpenAI(api_key="key", websocket_base_url=f"{server.url}/v1")
        async with client, client.live.connect() as live, anyio.create_task_group() as tasks:

            async def send_audio(data):
                await live.session.input_audio.append(audio=base64.b64encode(data).decode())

            responses = {"model": "any", "tools": [CLOCK]}
            delegation = {"type": "responses", "responses": responses}
            await live.session.start(session={"model": "any", "delegation": delegation})
            await live.session.instructions.append(content="Greet me.", delegation_id=None)
            tasks.start_soon(microphone.feed, send_audio)
            tasks.cancel_scope.deadline = anyio.current_time() + 60
            async for event in live:
                assert event.type != "error", event
                if event.type in text:
                    text[event.type] += event.delta
                match event.model_dump():
                    case {"delta": "Welcome."}:
                        microphone.say(recordings[0])
                    case {"delta": " six"}:  # Any sooner, it would be the rest of the request.
                        microphone.say(recordings[1])
                    case {"event": {"item": {"call_id": call_id}}}:
                        item = {"type": "function_call_output", "call_id": call_id, "output": "12"}
                        await live.response.item.create(item=item)
                        await live.response.create()
                    case {"delta": " noon."}:
                        break
            tasks.cancel_scope.cancel()
    assert text[HEARD] == f"{REQUEST} {INTERRUPTION}" and "twenty" not in text[SAID]
    assert text[SAID].startswith("Welcome. one two three") and text[SAID].endswith(" It is noon.")


async def test_the_other_live_routes_say_that_they_are_not_served():
    async with serving() as server:
        for path in ("", "/live_1/fork"):
            response = await server.http("POST", f"/v1/live/sessions{path}", json={})
            assert response.status_code == 404
            assert "only as a WebSocket" in response.json()["error"]["message"]
