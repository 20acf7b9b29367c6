"""DuplexClient against a server that each test speaks for."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager

import numpy as np
import pytest

from antiphon.clients import (
    AudioError,
    ConnectionFailed,
    DuplexClient,
    ServerError,
    Tool,
    VirtualSpeaker,
)

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(60)]


@asynccontextmanager
async def call(server, **options):
    def answer():
        peer = server.accept()
        peer.greet()
        return peer

    answering = asyncio.create_task(asyncio.to_thread(answer))
    async with DuplexClient(server.url, **options) as client:
        yield client, await answering


async def expect(peer, kind):
    return await asyncio.to_thread(peer.expect, kind)


async def first(events, kind):
    async for event in events:
        if event["type"] == kind:
            return event
    raise AssertionError(f"no {kind}")


async def caught_up(client, peer):
    """Returns once each side has dealt with all that the other sent before."""
    for _ in range(2):
        events = client.events()
        await client.send({"type": "session.heartbeat"})
        await first(events, "session.heartbeat_ack")


async def drop(server, peer):
    await asyncio.to_thread(peer.connection.close)
    successor = await asyncio.to_thread(server.accept)
    successor.sequence = peer.sequence
    return successor, await expect(successor, "session.resume")


def resumed(peer, token="second"):
    peer.send("session.resumed", session={"id": "s1"}, resume_token=token)


def test_importing_the_client_loads_no_model_runtime():
    code = "import sys, antiphon.clients; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "onnxruntime", "antiphon.engine", "sounddevice"} & set(loaded)


async def test_audio_and_text_of_a_response_can_be_read_side_by_side(scripted):
    async def read(pieces):
        return [piece async for piece in pieces]

    async with call(scripted) as (client, peer):
        peer.begin("r1")
        response = await anext(client.responses())
        reading = asyncio.gather(read(response.audio()), read(response.text()))
        peer.speak("r1", "Good")
        peer.speak("r1", " day", 200)
        peer.finish("r1")
        audio, text = await reading
    assert [len(chunk) for chunk in audio] == [4800, 4800]
    assert text == ["Good", " day"]
    assert response.status == "completed"
    assert peer.received[-1]["type"] == "session.close"


async def test_a_barge_in_stops_the_speaker_and_acks_only_what_was_played(scripted):
    now = [0.0]
    speaker = VirtualSpeaker(lambda: now[0])
    async with call(scripted, speaker=speaker) as (client, peer):
        peer.begin("r1")
        peer.speak("r1", "One", 0, 500)
        peer.speak("r1", " two", 500, 500)
        await caught_up(client, peer)
        now[0] = 0.3
        peer.send("input_audio_buffer.speech_started", item_id="u1")
        peer.send("conversation.item.truncated", item_id="item_r1", transcript="One")
        peer.finish("r1", "cancelled")
        await caught_up(client, peer)
        now[0] = 5
        assert (await expect(peer, "playback.ack"))["played_ms"] == 300
        response = await anext(client.responses())
    assert speaker.played_ms("r1") == 300
    assert (response.interrupted, response.transcript, response.heard) == (True, "One two", "One")
    assert [chunk async for chunk in response.audio()] == []


async def test_a_refusal_raises_from_its_request_and_the_call_goes_on(scripted):
    async with call(scripted) as (client, peer):
        updating = asyncio.create_task(client.update(voice=3))
        peer.refuse(await expect(peer, "session.update"), "bad_event")
        with pytest.raises(ServerError) as refusal:
            await updating
        assert refusal.value.code == "bad_event"
        peer.begin("r1")
        assert (await anext(client.responses())).id == "r1"


async def test_integer_or_stereo_samples_are_refused_before_they_become_noise(scripted):
    async with call(scripted) as (client, _):
        for samples in (np.zeros(10, np.int16), np.zeros((10, 2), np.float32)):
            with pytest.raises(AudioError, match="mono floats"):
                await client.send_audio(samples)


async def test_resume_repeats_nothing_and_uses_each_token_once(scripted):
    async with call(scripted) as (client, peer):
        peer.begin("r1")
        peer.speak("r1", "One")
        peer, request = await drop(scripted, peer)
        assert (request["resume_token"], request["last_received_server_event_seq"]) == ("first", 5)
        resumed(peer)
        repeat = {"response_id": "r1", "delta": "One", "server_event_seq": 5}
        peer.send("response.audio_transcript.delta", **repeat)
        peer, request = await drop(scripted, peer)
        assert request["resume_token"] == "second"
        resumed(peer, "third")
        peer.speak("r1", " two")
        peer.finish("r1")
        response = await anext(client.responses())
        assert await response.wait() == "completed"
    assert response.transcript == "One two"


async def test_a_request_that_went_down_with_the_socket_is_sent_again(scripted):
    async with call(scripted) as (client, peer):
        saying = asyncio.create_task(client.say("Hello"))
        await expect(peer, "response.create")
        peer, _ = await drop(scripted, peer)
        resumed(peer)
        again = await expect(peer, "response.create")
        peer.begin("r1", metadata=again["response"]["metadata"])
        assert (await saying).id == "r1"


async def test_a_lost_session_is_replaced_by_one_that_knows_what_was_heard(scripted):
    async with call(scripted, instructions="Be brief.") as (client, peer):
        updating = asyncio.create_task(client.update(voice="second"))
        peer.send("session.updated", session=(await expect(peer, "session.update"))["session"])
        await updating
        peer.hear("u1", "Count.")
        peer.begin("r1")
        peer.speak("r1", "One", 0)
        peer.speak("r1", " two", 200)
        response = await anext(client.responses())
        await client.acknowledge(response, 150)

        peer, request = await drop(scripted, peer)
        peer.refuse(request, "session_resume_expired")
        peer = await asyncio.to_thread(scripted.accept)
        session = await asyncio.to_thread(peer.greet)
        items = [(await expect(peer, "conversation.item.create"))["item"] for _ in range(2)]
        assert await response.wait() == "failed"
        peer.begin("r2")
        assert (await anext(client.responses())).id == "r2"
    assert (session["instructions"], session["voice"]) == ("Be brief.", "second")
    said = [(item["role"], item["content"][0]["text"]) for item in items]
    assert said == [("user", "Count."), ("assistant", "One")]


async def test_without_replay_a_lost_session_ends_the_call(scripted):
    async with call(scripted, replay_history=False) as (client, peer):
        peer, request = await drop(scripted, peer)
        peer.refuse(request, "session_resume_expired")
        with pytest.raises(ConnectionFailed, match="session is gone"):
            await anext(client.responses())
        with pytest.raises(ConnectionFailed, match="session is gone"):
            await client.commit()


async def test_an_expired_session_is_not_brought_back(scripted):
    async with call(scripted) as (client, peer):
        peer.send("session.expired", reason="idle_timeout")
        with pytest.raises(ConnectionFailed, match="idle_timeout"):
            await anext(client.responses())


def call_tool(peer, name="book", arguments='{"seats": 2}'):
    peer.send("response.created", response={"id": "r1"})
    call = {"response_id": "r1", "call_id": "c1", "name": name, "arguments": arguments}
    peer.send("response.function_call_arguments.done", **call)
    peer.finish("r1")


async def test_a_tool_learns_of_a_barge_in_and_leaves_the_reply_to_the_server(scripted):
    async def book(call):
        await call.interrupted.wait()
        return {"booked": call.arguments["seats"]}

    async with call(scripted, tools=[Tool("book", "Books.", {}, book)]) as (client, peer):
        call_tool(peer)
        peer.send("input_audio_buffer.speech_started", item_id="u1")
        sent = await expect(peer, "conversation.item.create")
        item = sent["item"]
        assert (item["call_id"], json.loads(item["output"])) == ("c1", {"booked": 2})
        assert sent["response_create"] is True
        peer.send("conversation.item.created", item=item)
        peer.hear("u1", "Hang on.")
        await caught_up(client, peer)
        assert "response.create" not in [event["type"] for event in peer.received]


@pytest.mark.parametrize(
    ("name", "arguments"), [("book", "{}"), ("book", "{not json"), ("unknown", "{}")]
)
async def test_a_tool_that_fails_still_answers_its_call(scripted, name, arguments):
    async def book(call):
        raise RuntimeError("password=secret")

    async with call(scripted, tools=[Tool("book", "Books.", {}, book)]) as (_, peer):
        call_tool(peer, name, arguments)
        output = (await expect(peer, "conversation.item.create"))["item"]["output"]
    assert "error" in json.loads(output)
    assert "secret" not in output


async def test_the_api_key_is_sent_and_a_wrong_one_is_named(scripted):
    scripted.api_key = "right"
    with pytest.raises(ServerError, match="API key"):
        await DuplexClient(scripted.url, api_key="wrong").__aenter__()
    async with call(scripted, api_key="right") as (client, _):
        assert client.session["id"] == "s1"


async def test_a_full_server_says_so(scripted):
    opening = asyncio.create_task(DuplexClient(scripted.url).__aenter__())
    (await asyncio.to_thread(scripted.accept)).refuse({}, "resource_exhausted")
    with pytest.raises(ServerError, match="resource_exhausted"):
        await opening
