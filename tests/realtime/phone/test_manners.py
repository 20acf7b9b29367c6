"""The keypad's part in turn-taking, and a line with nobody on it."""

import anyio
import pytest

from tests.doubles.stages import COUNT, Script, replying
from tests.doubles.virtual_time import on_virtual_time
from tests.realtime.phone.carrier import AGENTS, INCOMING, calling, dialling, serving


async def press(phone, keys, apart_s=0.6):
    for key in keys:
        phone.tell("dtmf", digit=key)
        await anyio.sleep(apart_s)


def turns(script):
    return [text for role, text in script.llm.prompt() if role == "user"]


async def agent_of(server, calls, **session):
    call_id = (await calls.until(INCOMING))["call_id"]
    return server.call(f"/v1/realtime?call_id={call_id}", microphone=False, **session)


@on_virtual_time
async def test_a_key_stops_a_menu_and_is_answered_when_the_run_ends():
    script = Script()
    async with calling(script, phone_greeting=COUNT) as phone:
        await anyio.sleep(2)
        await press(phone, "1", 0.05)
        assert phone.seen("clear")
        await anyio.sleep(2.4)
    assert turns(script) == ["(Pressed on the keypad: 1)"]
    assert "twenty" not in script.llm.prompt()[0][1]


@on_virtual_time
async def test_a_key_leaves_a_protected_reply_alone():
    async with serving() as server, server.connect(AGENTS) as calls, dialling(server) as phone:
        async with await agent_of(server, calls) as agent:
            await agent.send("response.create", response={"say": COUNT, "interruptible": False})
            await anyio.sleep(2)
            await press(phone, "1#")
            await anyio.sleep(8)
            assert agent.statuses() == ["completed", "completed"]
        assert not phone.seen("clear")


@on_virtual_time
async def test_a_caller_who_is_typing_is_not_asked_whether_they_are_there():
    script = Script()
    async with calling(script, phone_greeting="Number?", phone_idle_s=5) as phone:
        await anyio.sleep(1.8)
        await press(phone, "4155550176")
        await anyio.sleep(2)
    assert len(script.llm.requests) == 1
    assert turns(script) == ["(Pressed on the keypad: 4155550176)"]


@pytest.mark.parametrize(
    ("prompt", "taking", "runs"),
    [
        ("Your number?", {}, ["45", "39#"]),
        ("Your number?", {"keypad_wait_ms": 5000}, ["4539#"]),
        ("Type it, then the pound key.", {}, ["4539#"]),
    ],
)
@on_virtual_time
async def test_an_agent_can_have_the_server_wait_for_the_hash_key(prompt, taking, runs):
    script = Script()
    async with (
        serving(script) as server,
        server.connect(AGENTS) as calls,
        dialling(server) as phone,
        await agent_of(server, calls, turn_taking=taking) as agent,
    ):
        await agent.send("response.create", response={"say": prompt})
        await anyio.sleep(3)
        await press(phone, "45")
        await anyio.sleep(2.75)
        await press(phone, "39#")
    assert turns(script) == [f"(Pressed on the keypad: {run})" for run in runs]


@on_virtual_time
async def test_a_silent_line_is_asked_once_and_then_hung_up():
    script = replying("Anyone there?")
    async with calling(script, phone_greeting="Hello.") as phone:
        await anyio.sleep(40)
        assert len(script.llm.requests) == 1
        assert 24 < phone.closed_at < 28


@on_virtual_time
async def test_a_caller_who_answers_is_asked_again_before_any_hang_up():
    script = replying("Anyone there?")
    async with calling(script, phone_greeting="Hello.") as phone:
        await anyio.sleep(16)
        await phone.say("yes")
        await anyio.sleep(20)
        assert (len(script.llm.requests), phone.close_code) == (3, None)


@on_virtual_time
async def test_an_agents_line_and_one_with_no_limit_stay_open():
    async with calling(phone_idle_s=0) as phone:
        await anyio.sleep(40)
        assert phone.close_code is None
    async with (
        serving() as server,
        server.connect(AGENTS) as calls,
        dialling(server) as phone,
        await agent_of(server, calls),
    ):
        await anyio.sleep(40)
        assert (phone.close_code, phone.seen("media")) == (None, [])
