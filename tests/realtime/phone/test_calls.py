"""Telephone calls from stand-ins for the carriers, on virtual time."""

import base64

import anyio
import httpx
import numpy as np
import pytest

from antiphon.engine.llm.base import ToolCall
from antiphon.realtime.calls.resequencer import Resequencer
from antiphon.realtime.phone.codecs import open_codec
from tests.doubles.caller import DONE, TRANSCRIBED, serving
from tests.doubles.stages import COUNT, Script, ScriptedLlm, replying, tones
from tests.doubles.virtual_time import InlineCompute, on_virtual_time
from tests.realtime.phone.carrier import AGENTS, INCOMING, Carrier, calling, dialling


@pytest.mark.parametrize(("carrier", "address"), [("twilio", "MZ1"), ("telnyx", None)])
@on_virtual_time
async def test_a_call_is_greeted_answered_in_whole_frames_and_hung_up(carrier, address):
    script = replying("It is noon.")
    settings = {"phone_greeting": "Good day.", "phone_instructions": "Be the desk."}
    async with calling(script, carrier, **settings) as phone:
        await anyio.sleep(2)
        await phone.say("what time is it")
        await anyio.sleep(3)
        phone.tell("stop")
        await anyio.sleep(0.1)
        assert phone.close_code == 1000 and phone.server.metric("sessions") == 0
    assert script.llm.prompt() == [("assistant", "Good day."), ("user", "what time is it")]
    assert script.llm.requests[-1].instructions == "Be the desk."
    assert {len(frame) for frame in phone.frames()} == {160}
    assert phone.heard_s() == pytest.approx(1.5, abs=0.01) and not phone.seen("clear")
    assert {event.get("streamSid") for event in phone.events} == {address}


@on_virtual_time
async def test_an_interruption_clears_and_the_marks_say_what_was_heard():
    async def words_kept(delay_s):
        script = replying(COUNT, "Sunny.")
        async with calling(script) as phone:
            phone.delay_s = delay_s
            await phone.say("count")
            await phone.until("media")
            await anyio.sleep(3)
            await phone.say("what is the weather")
            await anyio.sleep(5)
        assert len(phone.seen("clear")) == 1
        (_, kept), question = script.llm.prompt()[-2:]
        assert question == ("user", "what is the weather") and COUNT.startswith(kept)
        return len(kept.split())

    # On a slow line, the caller has not heard the last words that were sent.
    assert await words_kept(delay_s=2.4) <= await words_kept(delay_s=0) - 3


@on_virtual_time
async def test_a_law_is_heard_as_such():
    script = Script()
    async with (
        serving(script, phone_greeting="") as server,
        server.connect("/v1/phone/telnyx", kind=Carrier) as phone,
    ):
        phone.encoding = "alaw"
        phone.tell("start", media_format={"encoding": "PCMA", "sample_rate": 8000})
        phone.start_microphone(0.02)
        await phone.say("hello")
        await phone.until("media")
    assert script.llm.prompt() == [("user", "hello")]
    assert abs(script.asr.heard[-1]).max() == pytest.approx(0.2, abs=0.03)


@on_virtual_time
async def test_g722_is_heard_when_telnyx_passes_it_on():
    script, codec = Script(), open_codec("G722")
    async with (
        serving(script, phone_greeting="") as server,
        server.connect("/v1/phone/telnyx", kind=Carrier) as phone,
    ):
        phone.tell("start", media_format={"encoding": "G722", "sample_rate": 16000})
        for frame in np.pad(tones("hello"), (0, 28_000)).reshape(-1, 320):
            payload = base64.b64encode(codec.encode(frame)).decode()
            phone.tell("media", **phone.media(frame) | {"payload": payload})
        await phone.until("media")
    assert script.llm.prompt() == [("user", "hello")]


@on_virtual_time
async def test_keys_become_one_turn_at_a_pause_or_at_the_hash_key():
    script = Script()
    async with calling(script) as phone:
        for digit in "12":
            phone.tell("dtmf", digit=digit, track="inbound_track")
            await anyio.sleep(1)
        await anyio.sleep(4)
        for digit in "3#":
            phone.tell("dtmf", digit=digit)
        await anyio.sleep(0.5)
    turns = [text for role, text in script.llm.prompt() if role == "user"]
    assert turns == ["(Pressed on the keypad: 12)", "(Pressed on the keypad: 3#)"]


@on_virtual_time
async def test_media_out_of_order_is_sorted_and_lost_media_keeps_its_time():
    async def heard(shuffle):
        script = Script()
        async with calling(script, "telnyx", microphone=False) as phone:
            frames = np.pad(tones("what time is it", 8000), 8000).reshape(-1, 160)
            for media in shuffle([phone.media(frame) for frame in frames]):
                phone.tell("media", **media)
            await anyio.sleep(3)
        return script.asr.heard[-1]

    whole = await heard(lambda media: media)
    swapped = await heard(lambda m: [*m[:60], m[62], m[60], m[61], m[61], *m[63:]])
    lossy = await heard(lambda media: media[:70] + media[73:])
    # Twilio numbers what it sends, so only the timestamps show a loss. They also wander a little.
    renumbered = await heard(
        lambda media: [
            each | {"chunk": str(index), "timestamp": int(each["timestamp"]) + index % 3 * 4}
            for index, each in enumerate(media[:70] + media[73:])
        ]
    )
    assert np.array_equal(swapped, whole) and abs(len(renumbered) - len(whole)) <= 512
    assert len(lossy) == len(whole) and not np.array_equal(lossy, whole)


@pytest.mark.parametrize(
    ("arriving", "played"),
    [
        ([65_534, 65_535, 0, 1], [65_534, 65_535, 0, 1]),
        ([65_535, 1, 0], [65_535, 0, 1]),
        ([1, 3, 4, 5, 6, 2, 7], [1, 3, 4, 5, 6, 7]),
        ([1, 3, 5, 7, 9, 11], [1, 3, 5]),
        ([900, 1, 2, 3, 4, 5], [900, 1, 2, 3, 4, 5]),
    ],
)
def test_the_order_of_packets(arriving, played):
    resequencer = Resequencer()
    assert [each for n in arriving for each in resequencer.add(n, n)] == played


@on_virtual_time
async def test_an_agent_is_told_attaches_sets_up_answers_a_tool_and_says_goodbye():
    script = replying([ToolCall("c1", "clock", "{}")], "It is noon.")
    async with serving(script) as server, server.connect(AGENTS) as agent:
        await anyio.sleep(0.1)
        async with dialling(server) as phone:
            incoming = await agent.until(INCOMING)
            async with server.connect(f"/v1/realtime?call_id={incoming['call_id']}") as sideband:
                session = {"instructions": "Mine.", "tools": [{"name": "clock"}]}
                await sideband.request("session.update", "session.updated", session=session)
                await anyio.sleep(5)
                assert not phone.events, "the greeting is the agent's to give"
                await phone.say("what time is it")
                await sideband.until(DONE)
                item = {"type": "function_call_output", "call_id": "c1", "output": "12:00"}
                await sideband.send("conversation.item.create", item=item)
                await sideband.request("response.create", DONE)
                refused = await sideband.refusal("input_audio_buffer.append", audio="AAAA")
                phone.tell("dtmf", digit="5")
                phone.delay_s = 1
                await anyio.sleep(1)
                await sideband.send("session.close", say="Goodbye.")
                await anyio.sleep(4)
    assert (incoming["from"], incoming["carrier_call_id"]) == ("+15550100", "CA1")
    assert script.llm.requests[-1].instructions == "Mine." and refused["code"] == "unknown_event"
    assert sideband.seen(TRANSCRIBED) and not sideband.seen("response.output_audio.delta")
    assert sideband.seen("input_audio_buffer.dtmf_event_received")[0]["event"] == "5"
    assert sideband.spoken() == "It is noon.Goodbye."
    assert phone.heard_s() == pytest.approx(1.2, abs=0.01)
    # The line stays open until the goodbye has reached the caller.
    assert phone.close_code == sideband.close_code == 1000
    assert 1 < phone.closed_at - phone.seen("media")[-1]["at"] < 1.5


@on_virtual_time
async def test_agents_take_calls_in_turn_and_a_call_that_none_takes_is_greeted_and_goes_on():
    async with (
        serving(phone_greeting=COUNT) as server,
        server.connect(AGENTS) as first,
        server.connect(AGENTS) as second,
    ):
        await anyio.sleep(0.1)
        async with dialling(server) as phone, dialling(server):
            assert (await phone.until("media"))["at"] == pytest.approx(3, abs=0.2)
            call_id = first.seen(INCOMING)[0]["call_id"]
            async with server.connect(f"/v1/duplex?call_id={call_id}") as late:
                await anyio.sleep(1)
            await anyio.sleep(7)
            assert phone.heard_s() == pytest.approx(6, abs=0.01) and phone.close_code is None
    assert len(first.seen(INCOMING)) == len(second.seen(INCOMING)) == 1
    assert late.types()[0] == "session.created" and not late.seen("error")


@pytest.mark.parametrize(
    ("events", "stays_s", "heard_s"),
    [
        ([], 0.1, 0.6),
        ([("session.update", {"session": {"speed": 99}})], 5, 0.6),
        ([("session.update", {"session": {"instructions": "Mine."}})], 0.1, 0.6),
        ([("response.create", {"response": {"say": "Hi."}})], 0.1, 0.3),
    ],
)
@on_virtual_time
async def test_a_call_is_greeted_once_though_its_agent_fails(events, stays_s, heard_s):
    async with serving(phone_greeting="Good day.") as server, server.connect(AGENTS) as agent:
        await anyio.sleep(0.1)
        async with dialling(server) as phone:
            call_id = (await agent.until(INCOMING))["call_id"]
            async with server.connect(f"/v1/duplex?call_id={call_id}") as sideband:
                for kind, fields in events:
                    await sideband.send(kind, **fields)
                await anyio.sleep(stays_s)
            await anyio.sleep(5 - stays_s)
    assert phone.heard_s() == pytest.approx(heard_s, abs=0.01)


@on_virtual_time
async def test_a_call_is_admitted_and_drained_like_any_other():
    async with calling(max_sessions=1, phone_greeting=COUNT) as phone:
        await phone.until("media")
        async with dialling(phone.server) as second:
            await anyio.sleep(0.1)
        await phone.server.app.state.switchboard.drain()
        await anyio.sleep(0.5)
    assert second.close_code == 1013 and phone.close_code == 1001
    assert phone.heard_s() == pytest.approx(6, abs=0.01)


@pytest.mark.parametrize("delay_s", [0.3, 1.5])
@on_virtual_time
async def test_a_drain_lasts_until_a_carrier_that_is_behind_has_played_the_reply(delay_s):
    async with calling(replying(COUNT)) as phone:
        phone.delay_s = delay_s
        await phone.say("count")
        await phone.until("media")
        await phone.server.app.state.switchboard.drain()
        assert phone.close_code == 1001 and not phone.seen("clear")
        assert phone.closed_at >= phone.seen("media")[0]["at"] + 6 + delay_s - 0.01


@pytest.mark.parametrize(
    ("at_s", "sound", "heard_s"),
    [(0.2, "hello", 0.3), (2.8, "hello", 0.3), (0.2, "*", 0.6), (2.8, "*", 0.6)],
)
@on_virtual_time
async def test_an_absent_agents_caller_is_answered_or_greeted_and_never_both(at_s, sound, heard_s):
    async with (
        serving(replying("Yes."), phone_greeting="Good day.") as server,
        server.connect(AGENTS),
    ):
        await anyio.sleep(0.1)
        async with dialling(server) as phone:
            await anyio.sleep(at_s)
            await phone.say(sound)
            await anyio.sleep(8)
    assert phone.heard_s() == pytest.approx(heard_s, abs=0.01)


@on_virtual_time
async def test_two_clients_that_update_one_call_at_once_both_have_their_way():
    class Slow(InlineCompute):
        async def run_light(self, job):
            await anyio.sleep(0.01)
            return job()

    class Limited(ScriptedLlm):
        def check_fits(self, request):
            pass

    script = Script(Limited(), compute=Slow())
    async with serving(script) as server, server.connect(AGENTS) as agent:
        await anyio.sleep(0.1)
        async with dialling(server) as phone:
            path = f"/v1/realtime?call_id={(await agent.until(INCOMING))['call_id']}"
            async with server.connect(path) as first, server.connect(path) as second:
                await first.send("session.update", session={"instructions": "Mine."})
                await second.send("session.update", session={"tools": [{"name": "clock"}]})
                await phone.say("hello")
                await first.until(DONE)
    request = script.llm.requests[-1]
    assert (request.instructions, [tool.name for tool in request.tools]) == ("Mine.", ["clock"])


@on_virtual_time
async def test_a_webhook_whose_body_never_comes_is_given_up_within_ten_seconds():
    async def never():
        await anyio.sleep_forever()
        yield b""

    async with (
        serving() as server,
        httpx.AsyncClient(transport=httpx.ASGITransport(server.app)) as client,
    ):
        with anyio.fail_after(11):
            answer = await client.post("http://127.0.0.1/v1/phone/twilio", content=never())
    assert answer.status_code == 408
