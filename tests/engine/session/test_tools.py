"""Tools run while the assistant speaks, and a slow one is neither silence nor idleness."""

import anyio
import pytest

from antiphon.engine.llm.base import ToolCall
from tests.doubles.caller import (
    AUDIO,
    CALLED,
    DONE,
    DUPLEX,
    STARTED,
    assert_responses_are_well_formed,
    calling,
    tool_result,
    user_text,
)
from tests.doubles.stages import COUNT, LevelVoice, Script, ScriptedLlm, replying
from tests.doubles.virtual_time import on_virtual_time

TOOLS = [{"type": "function", "name": "look", "description": "", "parameters": {}}]
LOOK = ToolCall("a", "look", "{}")
PREAMBLE = "Let me look that up for you, it will only take a moment."


async def run_tool(caller, after=CALLED, takes_s=3):
    await caller.until(after)
    await anyio.sleep(takes_s)
    await caller.send("conversation.item.create", item=tool_result("a"))
    await caller.send("response.create")


@pytest.mark.parametrize("acts_at", [CALLED, DONE])
@on_virtual_time
async def test_the_preamble_hides_the_tools_time_whichever_event_the_client_acts_on(acts_at):
    script = replying([PREAMBLE, LOOK], "Sunny.")
    async with calling(script, tools=TOOLS) as caller:
        await caller.say("the weather please")
        await run_tool(caller, acts_at)
        await caller.until(DONE, 2)
    assert caller.seen(acts_at)[0]["at"] - caller.seen(AUDIO)[0]["at"] < 0.3
    assert (caller.gaps(), caller.spoken()) == ([], PREAMBLE + "Sunny.")
    assert script.llm.prompt()[1:] == [("assistant", PREAMBLE), ("tool", "Sunny")]
    assert_responses_are_well_formed(caller)


@on_virtual_time
async def test_a_call_does_not_wait_for_a_slow_voice_and_keeps_its_place_in_the_output():
    script = Script(ScriptedLlm([[COUNT, LOOK]]), voice=LevelVoice(word_s=0.25))
    async with calling(script, tools=TOOLS) as caller:
        done = await caller.request("response.create", DONE)
    (called,) = caller.seen(CALLED)
    assert called["at"] < 1 < 4 < done["at"]
    output = done["response"]["output"]
    assert [item["type"] for item in output] == ["message", "function_call"]
    for event in caller.events:
        if "output_index" in event:
            item_id = event.get("item_id") or event["item"]["id"]
            assert output[event["output_index"]]["id"] == item_id


@on_virtual_time
async def test_a_call_survives_a_barge_in_and_the_history_keeps_only_what_was_heard():
    script = replying([PREAMBLE, LOOK], "Noon.", "Sunny.")
    async with calling(script, tools=TOOLS) as caller:
        await caller.request("response.create", AUDIO)
        await anyio.sleep(0.8)
        await caller.say("no")
        await run_tool(caller)
        await caller.until(DONE, 3)
    heard, *_, asking, result = script.llm.requests[-1].messages
    assert PREAMBLE.startswith(heard.text) and 3 <= len(heard.text.split()) <= 6
    assert (asking.calls, result.text) == ((LOOK,), "Sunny")


@pytest.mark.parametrize("reply", [[PREAMBLE, LOOK], PREAMBLE])
@on_virtual_time
async def test_thanks_over_a_reply_is_no_interruption(reply):
    async with calling(replying(reply), tools=TOOLS) as caller:
        await caller.request("response.create", AUDIO)
        await anyio.sleep(0.5)
        await caller.say("okay thank you")
        await anyio.sleep(6)
    assert (caller.statuses(), caller.spoken(), caller.seen(STARTED)) == (
        ["completed"],
        PREAMBLE,
        [],
    )


@pytest.mark.parametrize("set_by", ["session", "server"])
@pytest.mark.parametrize(
    ("takes_s", "said"), [(0.2, ""), (0.55, "One moment."), (3, "One moment.")]
)
@on_virtual_time
async def test_a_holding_phrase_covers_a_slow_tool_and_stays_out_of_the_prompt(
    set_by, takes_s, said
):
    script, phrase = replying([LOOK], "Sunny."), {"holding_phrase": "One moment."}
    options = phrase if set_by == "session" else {"settings": phrase}
    async with calling(script, tools=TOOLS, **options) as caller:
        await caller.say("the weather please")
        await run_tool(caller, takes_s=takes_s)
        await anyio.sleep(4)
    assert (caller.spoken(), caller.seen("error")) == (said + "Sunny.", [])
    assert "moment" not in str(script.llm.prompt())


@on_virtual_time
async def test_a_client_may_acknowledge_and_truncate_a_holding_phrase():
    script = replying([LOOK], "Sunny.")
    async with calling(script, DUPLEX, tools=TOOLS, holding_phrase=COUNT) as caller:
        await caller.say("the weather please")
        item_id = (await caller.until(AUDIO))["item_id"]
        await caller.send("playback.ack", played_ms=50)
        await caller.send("playback.ack", item_id=item_id, played_ms=100)
        await caller.send("conversation.item.truncate", item_id=item_id, audio_end_ms=100)
        await anyio.sleep(1)
    assert caller.seen("error") == []
    assert [e["event"]["played_ms"] for e in caller.seen("playback.acknowledged")] == [50, 100]
    assert caller.seen("conversation.item.truncated")[-1]["item_id"] == item_id


@on_virtual_time
async def test_a_call_that_waits_for_a_tool_is_not_idle_and_is_not_drained():
    session = {"turn_detection": {"idle_timeout_ms": 2000}, "microphone": False}
    script = replying([LOOK], "Sunny.")
    async with calling(script, settings={"idle_timeout_s": 3}, **session) as caller:
        await caller.request("response.create", DONE)
        await anyio.sleep(6)
        caller.tasks.start_soon(caller.server.app.state.switchboard.drain)
        await run_tool(caller)
        await anyio.sleep(3)
    assert not caller.seen("input_audio_buffer.timeout_triggered")
    assert (caller.spoken(), caller.close_code) == ("Sunny.", 1001)


@on_virtual_time
async def test_a_tool_that_never_answers_times_out_and_a_late_result_replaces_the_error():
    script = replying([LOOK], "That failed.", "Sunny.")
    async with calling(script, tools=TOOLS, tool_timeout_s=4) as caller:
        await caller.request("response.create", DONE)
        assert (await caller.until(AUDIO))["at"] == pytest.approx(4.1, abs=0.1)
        assert "did not answer in time" in script.llm.prompt()[-1][1]
        await run_tool(caller)
        await caller.until(DONE, 3)
    assert [text for role, text in script.llm.prompt() if role == "tool"] == ["Sunny"]


@pytest.mark.parametrize("preamble", [[], ["Hold on."]])
@on_virtual_time
async def test_the_tools_time_is_a_stage_of_its_own(preamble):
    async with calling(replying([*preamble, LOOK], "Sunny."), DUPLEX, tools=TOOLS) as caller:
        end = await caller.say("the weather please")
        await run_tool(caller)
        await caller.until(DONE, 2)
    timing = caller.seen("turn.timing")[-1]
    assert timing["stages"]["tool_ms"] == pytest.approx(3000, abs=30)
    assert timing["total_ms"] / 1000 == pytest.approx(timing["at"] - end, abs=0.1)


@on_virtual_time
async def test_a_result_can_ask_for_no_reply():
    async with calling(replying([LOOK], "Sunny."), DUPLEX, tools=TOOLS) as caller:
        await caller.request("response.create", DONE)
        await caller.send("conversation.item.create", item=tool_result("a"), response_create=False)
        await anyio.sleep(40)
    assert caller.statuses() == ["completed"]


@pytest.mark.parametrize(("wanted", "said"), [((True, False), "Sunny."), ((False, False), "")])
@on_virtual_time
async def test_a_result_that_wants_no_reply_does_not_silence_its_sibling(wanted, said):
    script = replying([LOOK, ToolCall("b", "look", "{}")], "Sunny.")
    async with calling(script, DUPLEX, tools=TOOLS) as caller:
        await caller.request("response.create", DONE)
        for call_id, reply in zip("ab", wanted, strict=True):
            result = tool_result(call_id)
            await caller.send("conversation.item.create", item=result, response_create=reply)
            assert caller.spoken() == ""
            await anyio.sleep(3)
    assert caller.spoken() == said


@on_virtual_time
async def test_a_silent_note_does_not_keep_a_timeout_from_the_caller():
    async with calling(replying([LOOK], "That failed."), tools=TOOLS, tool_timeout_s=4) as caller:
        await caller.request("response.create", DONE)
        await caller.send("conversation.item.create", item=user_text("Be calm.", role="system"))
        await anyio.sleep(8)
    assert caller.spoken() == "That failed."


@pytest.mark.parametrize("client_asks", [False, True])
@pytest.mark.parametrize("words", [["wait", "go on"], ["stop", "go on", "wait", "go on"], ["wait"]])
@on_virtual_time
async def test_a_result_that_came_during_a_reply_is_spoken_once_the_caller_says_go_on(
    words, client_asks
):
    async with calling(
        replying([LOOK], f"{COUNT} {COUNT} {COUNT}", "Sunny."), tools=TOOLS
    ) as caller:
        await caller.request("response.create", DONE)
        await caller.say("count please")
        await caller.until(AUDIO)
        await anyio.sleep(1)
        result = {"item": tool_result("a"), "response_create": not client_asks}
        await caller.send("conversation.item.create", **result)
        if client_asks:
            await caller.send("response.create")
        for each in words:
            await anyio.sleep(2.5)
            await caller.say(each)
        await anyio.sleep(25)
    assert caller.spoken().count("Sunny.") == words[-1:].count("go on")
    assert_responses_are_well_formed(caller)


@on_virtual_time
async def test_a_quick_result_waits_for_a_call_that_the_model_is_still_writing():
    script = replying([LOOK, 1.0, ToolCall("b", "look", "{}")], "Sunny.")
    async with calling(script, DUPLEX, tools=TOOLS) as caller:
        await caller.send("response.create")
        for count, call_id in enumerate("ab", 1):
            await caller.until(CALLED, count)
            await caller.send("conversation.item.create", item=tool_result(call_id))
            await anyio.sleep(3)
            assert caller.spoken() == ("Sunny." if call_id == "b" else "")
