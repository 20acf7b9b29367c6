"""What the next prompt holds, and what still gets a reply, when things arrive out of step."""

import gc
import weakref

import anyio
import pytest

from antiphon.engine.llm.base import ToolCall
from tests.doubles.caller import AUDIO, DONE, DUPLEX, STARTED, calling, serving
from tests.doubles.stages import COUNT, ScriptedLlm, replying
from tests.doubles.virtual_time import on_virtual_time

TOOLS = [{"type": "function", "name": "look", "description": "", "parameters": {}}]
CALLED = "response.function_call_arguments.done"


def call(call_id):
    return ToolCall(call_id, "look", "{}")


async def give_result(caller, call_id):
    item = {"type": "function_call_output", "call_id": call_id, "output": "Sunny"}
    await caller.send("conversation.item.create", item=item)
    await anyio.sleep(3)


async def stop_and_go_on(caller, between=anyio.lowlevel.checkpoint):
    await caller.say("stop")
    await anyio.sleep(3)
    await between()
    await caller.say("go on")
    await anyio.sleep(10)


@on_virtual_time
async def test_what_arrives_before_a_replys_first_audio_goes_after_that_reply():
    script = replying([0.8, "First."], "Second.")
    async with calling(script, DUPLEX) as caller:
        await caller.request("input.text.append", "response.created", text="One?")
        await anyio.sleep(0.2)
        await caller.send("input.text.append", text="Two?")
        await caller.until(DONE, 2)
    assert script.llm.prompt() == [("user", "One?"), ("assistant", "First."), ("user", "Two?")]


@on_virtual_time
async def test_a_result_waits_for_its_siblings_but_not_for_an_abandoned_call():
    script = replying([call("old")], [call("a"), call("b")], "Sunny.")
    async with calling(script, DUPLEX, tools=TOOLS) as caller:
        await caller.request("input.text.append", DONE, text="Look.")
        await caller.request("input.text.append", DONE, text="Look twice.")
        await give_result(caller, "a")
        assert len(caller.statuses()) == 2
        await give_result(caller, "b")
        assert caller.spoken() == "Sunny."


@pytest.mark.parametrize("stop_after_s", [0.5, 2.2])
@on_virtual_time
async def test_a_picked_up_reply_makes_its_tool_call_once(stop_after_s):
    script = replying(["Let me look that up for you right now.", call("a")], "")
    async with calling(script, tools=TOOLS) as caller:
        await caller.ask()
        await caller.until(AUDIO)
        await anyio.sleep(stop_after_s)
        await stop_and_go_on(caller)
    assert len(caller.seen(CALLED)) == 1


@on_virtual_time
async def test_given_text_is_picked_up_with_nothing_added():
    async with calling(replying("Invented.")) as caller:
        await caller.request("response.create", AUDIO, response={"say": COUNT})
        await stop_and_go_on(caller)
    assert caller.spoken().endswith("twenty.") and caller.statuses() == ["cancelled", "completed"]


@on_virtual_time
async def test_a_response_outside_the_history_leaves_go_on_its_reply():
    async with calling(replying("Other.")) as caller:
        aside = {"conversation": "none", "output_modalities": ["text"]}
        await caller.request("response.create", AUDIO, response={"say": COUNT})
        await stop_and_go_on(
            caller, lambda: caller.request("response.create", DONE, response=aside)
        )
    assert caller.spoken().endswith("twenty.")


@on_virtual_time
async def test_without_an_echo_a_caller_may_answer_in_the_assistants_own_words():
    async with calling(replying(f"Is it coffee with milk or {COUNT}", "Good.")) as caller:
        await caller.ask()
        await anyio.sleep(2.2)
        await caller.say("coffee with milk")
        await caller.until(DONE, 2)
    assert caller.transcripts() == ["coffee with milk"]


@on_virtual_time
async def test_cancelled_input_gets_no_reply_though_it_was_committed():
    async with calling(path=DUPLEX) as caller:
        await caller.say("hello")
        await caller.send("input_audio_buffer.commit")
        await caller.send("input.cancel")
        await anyio.sleep(5)
    assert not caller.seen("response.created")


@pytest.mark.parametrize("last_event", [STARTED, AUDIO, DONE])
@pytest.mark.parametrize("reply", ["Here you are.", COUNT])
@on_virtual_time
async def test_an_ended_call_lets_go_of_its_models_state(last_event, reply):
    script, chats = replying(), weakref.WeakSet()

    class Chat(ScriptedLlm):
        __hash__ = object.__hash__

    def open_chat():
        chats.add(chat := Chat([reply]))
        return chat

    script.llm.open = open_chat
    gc.disable()
    try:
        async with serving(script) as server:
            async with server.call() as caller:
                await caller.say("hello")
                await caller.until(last_event)
                assert len(chats) == 1
            await anyio.sleep(0.01)
            assert not chats
    finally:
        gc.enable()
