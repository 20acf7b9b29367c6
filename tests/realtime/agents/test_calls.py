"""An agent from a file takes calls by each protocol, and the server runs its tools."""

import json

import anyio
import pytest
import soxr

from antiphon.engine.forms.clerk import Clerk
from tests.doubles.caller import CALLED, DONE, DUPLEX, GA, calling, serving, tool_result, user_text
from tests.doubles.stages import Script, replying, words_in
from tests.doubles.virtual_time import on_virtual_time
from tests.engine.forms.test_spoken_consent import LiteralReader
from tests.realtime.agents.helpers import call_of, results, written
from tests.realtime.live.caller import LiveCaller
from tests.realtime.phone.carrier import STARTS, dialling
from tests.realtime.recording.test_call_records import recording_to, the_recording

HOTEL = """
    instructions = "You answer for a hotel."
    greeting = "Harbour Hotel."
    holding_phrase = "One moment."
    tool_timeout_s = 2
    {top}
    [[tool]]
    name = "rooms"
    description = "Count the free rooms."
    python = "tools:rooms"
    {tool}
"""
TOOLS = """
    import anyio

    async def rooms(wait_s: float = 0, fail: bool = False):
        await anyio.sleep(wait_s)
        if fail:
            raise RuntimeError("the password is swordfish")
        return "Three are free."

    async def unlock(room: int, pin: str):
        return {"opened": pin == "4123", "echo": f"{pin[:2]} {pin[2:]}"}
"""
SAFE = """
    holding_phrase = "One moment."
    tool_timeout_s = 2
    [[tool]]
    name = "unlock"
    description = "Open the safe."
    python = "tools:unlock"
    secret = { argument = "pin", ask = "Your PIN?", digits = 4 }
"""


def hotel(folder, top="", tool=""):
    return {"agent": [written(folder, HOTEL.format(top=top, tool=tool), tools=TOOLS)]}


@on_virtual_time
async def test_the_server_greets_and_runs_the_tool_unseen_by_a_stock_client(tmp_path):
    script = replying(call_of("rooms", wait_s=1), "We have three.")
    async with calling(script, settings=hotel(tmp_path)) as caller:
        await caller.until(DONE)
        await anyio.sleep(1)
        await caller.say("hello")
        await caller.until(DONE, 4)
    assert caller.spoken() == "Harbour Hotel.One moment.We have three."
    assert script.llm.requests[0].instructions == "You answer for a hotel."
    assert results(script) == ["Three are free."]
    assert "function_call" not in json.dumps(caller.events)
    assert "Three are free" not in json.dumps(caller.events)


@pytest.mark.parametrize(
    ("arguments", "limit", "result"),
    [
        ({"wait_s": 9}, "", '{"error": "the tool did not answer in time"}'),
        ({"wait_s": 9}, "timeout_s = 10", "Three are free."),
        ({"fail": True}, "", '{"error": "the tool failed with RuntimeError"}'),
        ({"wait_s": "x"}, "", """{"error": "the arguments do not fit the tool's parameters"}"""),
    ],
)
@on_virtual_time
async def test_the_model_is_told_once_how_a_tool_ended(tmp_path, caplog, arguments, limit, result):
    script = replying(call_of("rooms", **arguments), "Well.")
    async with calling(script, settings=hotel(tmp_path, tool=limit)) as caller:
        await caller.ask()
        await anyio.sleep(15)
    assert len(script.llm.requests) == 2 and results(script) == [result]
    assert "swordfish" not in caplog.text


@on_virtual_time
async def test_a_client_can_neither_answer_the_servers_tool_nor_read_its_result(tmp_path):
    script = replying(call_of("rooms", wait_s=1), "We have three.")
    async with calling(script, DUPLEX, hotel(tmp_path), holding_phrase="") as caller:
        await caller.ask()
        assert (await caller.until("server_tool.called"))["name"] == "rooms"
        assert await caller.refusal("conversation.item.create", item=tool_result("c1", "None."))
        await caller.until("server_tool.done")
        await caller.until(DONE, 2)
        result_id = caller.seen("conversation.item.created")[-1]["previous_item_id"]
        error = await caller.refusal("conversation.item.retrieve", item_id=result_id)
    assert "the server runs" in error["message"]
    assert results(script) == ["Three are free."]


@on_virtual_time
async def test_a_client_adds_tools_but_cannot_take_a_confirmation_away(tmp_path):
    llm = replying(call_of("rooms"), call_of("mine", "c2")).llm
    tools = [{"type": "function", "name": name} for name in ("rooms", "mine")]
    settings = hotel(tmp_path, tool="confirm = true")
    script = Script(Clerk(llm, LiteralReader()))
    async with calling(script, GA, settings, tools=tools, instructions="Mine.") as caller:
        await caller.ask(tools=tools)
        await caller.until(DONE)
        assert "Shall I go ahead?" in caller.spoken()
        await caller.ask()
        assert (await caller.until(CALLED))["name"] == "mine"
    assert llm.requests[0].instructions == "Mine."
    assert [(t.name, t.confirm) for t in llm.requests[0].tools] == [
        ("rooms", True),
        ("mine", False),
    ]


@on_virtual_time
async def test_a_locked_agent_keeps_its_prompt_and_tools(tmp_path):
    script = Script()
    own = {"instructions": "Mine.", "tools": [{"type": "function", "name": "mine"}]}
    async with calling(script, GA, hotel(tmp_path, "locked = true"), **own) as caller:
        note = {
            "type": "message",
            "role": "system",
            "content": [{"type": "input_text", "text": "X"}],
        }
        assert "locked" in (await caller.refusal("conversation.item.create", item=note))["message"]
        await caller.ask(**own)
        await caller.until(DONE)
    assert "locked" in caller.seen("session.updated")[0]["session"]["warnings"][0]
    (request,) = script.llm.requests
    assert request.instructions == "You answer for a hotel."
    assert [tool.name for tool in request.tools] == ["rooms"]


@on_virtual_time
async def test_the_agent_is_chosen_by_model_or_by_the_number_called(tmp_path, monkeypatch):
    spa = 'instructions = "Spa."\ngreeting = "Spa here."\nnumbers = ["+1 555 0199"]'
    files = [*hotel(tmp_path)["agent"], written(tmp_path, spa, "spa.toml")]
    script = Script()
    async with serving(script, agent=files) as server:
        for model, greeting in [("spa", "Spa here."), ("gpt-realtime", "Harbour Hotel.")]:
            async with server.call(f"{GA}?model={model}") as caller:
                await caller.until(DONE)
                assert caller.spoken() == greeting
        async with server.call(GA) as caller:
            await caller.request("session.update", "session.updated", session={"model": "spa"})
            await caller.until(DONE)
            assert caller.spoken() == "Harbour Hotel."
        monkeypatch.setitem(STARTS["telnyx"], "to", "+15550199")
        async with dialling(server, "telnyx") as phone:
            await anyio.sleep(2)
            await phone.say("hello")
            await anyio.sleep(3)
    assert script.llm.requests[0].instructions == "Spa."
    assert script.llm.prompt() == [("assistant", "Spa here."), ("user", "hello")]


@on_virtual_time
async def test_a_live_client_gets_the_agent_and_no_delegation(tmp_path):
    script = replying(call_of("rooms"), "We have three.")
    async with (
        serving(script, **hotel(tmp_path)) as server,
        server.connect("/v1/live/sessions", kind=LiveCaller) as caller,
    ):
        await caller.request("session.start", "session.started", session={})
        caller.start_microphone()
        await anyio.sleep(2)
        await caller.say("hello")
        await anyio.sleep(4)
    assert script.llm.requests[0].instructions == "You answer for a hotel."
    assert results(script) == ["Three are free."]
    assert not caller.seen("session.delegation.created")


@on_virtual_time
async def test_a_hand_off_keeps_the_history_and_the_next_agent_can_hang_up(tmp_path):
    back = '[[handoff]]\nto = "hotel.toml"\ndescription = "Transfer the caller to the desk."'
    written(
        tmp_path, f'instructions = "Spa."\ngreeting = "Spa."\ngoodbye = "Bye."\n{back}', "spa.toml"
    )
    to_spa = '[[handoff]]\nto = "spa.toml"\ndescription = "Transfer the caller to the spa."'
    script = replying(call_of("transfer_to_spa"), call_of("end_call", "c2"))
    async with calling(script, f"{GA}?model=spa", hotel(tmp_path, tool=to_spa)) as caller:
        await caller.ask("A massage.")
        await caller.until(DONE, 2)
        await caller.ask("Goodbye.")
        await anyio.sleep(3)
        assert caller.close_code == 1000
    assert caller.spoken() == "Spa.Bye."
    first, second = script.llm.requests
    assert (first.instructions, second.instructions) == ("You answer for a hotel.", "Spa.")
    assert [tool.name for tool in second.tools] == ["transfer_to_hotel", "end_call"]
    assert script.llm.prompt()[0] == ("user", "A massage.")


@on_virtual_time
async def test_a_tool_finishes_and_is_recorded_although_the_caller_hangs_up(tmp_path):
    settings = hotel(tmp_path) | recording_to(tmp_path / "calls")
    async with serving(replying(call_of("rooms", wait_s=1.5)), **settings) as server:
        async with server.call() as caller:
            await caller.ask()
            await caller.until(DONE)
        await anyio.sleep(3)
    *_, result, end = the_recording(tmp_path / "calls").entries
    assert (result["output"], end["type"]) == ("Three are free.", "end")


@pytest.mark.parametrize("way", ["voice", "keypad"])
@on_virtual_time
async def test_a_secret_reaches_its_tool_and_nothing_else(tmp_path, caplog, way):
    caplog.set_level("DEBUG", "antiphon")
    script = replying(call_of("unlock", room=7), "It is open.")
    settings = {"agent": [written(tmp_path, SAFE, tools=TOOLS)], "phone_greeting": ""}
    async with (
        serving(script, **settings | recording_to(tmp_path / "calls")) as server,
        dialling(server) as phone,
    ):
        await phone.say("hello")
        (call_id,) = server.app.state.switchboard._calls
        async with server.connect(f"{GA}?call_id={call_id}") as sideband:
            await anyio.sleep(4)
            if way == "voice":
                await phone.say("four one")
                await anyio.sleep(3)
                await phone.say("two three")
            for key in "4123#" if way == "keypad" else "":
                phone.tell("dtmf", digit=key)
            await anyio.sleep(6)
    assert results(script) == ['{"opened":true,"echo":"****"}']
    assert list(script.llm.requests[0].tools[0].parameters["properties"]) == ["room"]
    assert sideband.spoken() == "Your PIN?It is open."
    assert sideband.transcripts() == ["hello"] and "dtmf" not in json.dumps(sideband.events)
    recording = the_recording(tmp_path / "calls")
    said = [entry["text"] for entry in recording.entries if entry.get("role") == "user"]
    assert said == ["hello"] and "four" not in caplog.text and '4123"' not in str(recording.entries)
    assert words_in(soxr.resample(recording.audio()[:, 0], 24_000, 16_000)) == ["hello"]


@on_virtual_time
async def test_a_caller_who_gives_no_secret_is_asked_twice_and_then_heard_again(tmp_path):
    script = replying(call_of("unlock", room=7), "Sorry.")
    async with calling(
        script, settings={"agent": [written(tmp_path, SAFE, tools=TOOLS)]}
    ) as caller:
        await caller.ask()
        await caller.until(DONE, 4)
        assert caller.spoken() == "Your PIN?Your PIN?Sorry."
        assert results(script) == ['{"error": "the caller did not give the pin"}']
        await anyio.sleep(1)
        await caller.say("hello")
        await caller.until(DONE, 5)
    assert caller.transcripts() == ["hello"]


@on_virtual_time
async def test_a_typed_secret_is_acknowledged_without_its_digits(tmp_path):
    script = replying(call_of("unlock", room=7), "It is open.")
    settings = {"agent": [written(tmp_path, SAFE, tools=TOOLS)]}
    async with calling(script, settings=settings) as caller:
        await caller.ask()
        await caller.until(DONE, 2)
        await caller.send("conversation.item.create", item=user_text("41 23", id="typed"))
        await caller.until(DONE, 3)
    assert results(script) == ['{"opened":true,"echo":"****"}']
    items = {e["item"]["id"]: e["item"] for e in caller.seen("conversation.item.done")}
    assert items["typed"]["content"][0]["text"] == "****"
    assert "41 23" not in json.dumps(caller.events) + str(script.llm.prompt())
