"""Whether and when a reply starts."""

import anyio
import pytest

from antiphon.engine.llm.base import ToolCall
from tests.doubles.caller import (
    AUDIO,
    DONE,
    DUPLEX,
    STARTED,
    assert_responses_are_well_formed,
    calling,
    side_response,
    tool_result,
    user_text,
)
from tests.doubles.stages import COUNT, NOISE, Script, ScriptedLlm, ToneAsr, UnitModel, replying
from tests.doubles.virtual_time import on_virtual_time

LOOK = ToolCall("a", "look", "{}")


def tags(caller):
    return [(e["response"]["metadata"] or {}).get("tag") for e in caller.seen(DONE)]


async def result_during_a_reply(caller):
    await caller.request("response.create", DONE)
    await caller.request("response.create", AUDIO)
    await caller.send("conversation.item.create", item=tool_result("a"))


@on_virtual_time
async def test_requests_that_wait_for_the_floor_each_get_a_response_in_order():
    async with calling(replying([LOOK], COUNT, "Sunny.")) as caller:
        await result_during_a_reply(caller)
        await caller.send("response.create", response={"metadata": {"tag": "A"}})
        await caller.send("response.create", response={"metadata": {"tag": "B"}, "say": " Bye."})
        await anyio.sleep(12)
    assert tags(caller) == [None, None, "A", "B"]
    assert caller.spoken() == COUNT + "Sunny. Bye."


@on_virtual_time
async def test_a_second_request_for_the_same_answer_is_refused_and_the_first_is_kept():
    async with calling(replying([LOOK], COUNT, "Sunny.")) as caller:
        await result_during_a_reply(caller)
        await caller.send("response.create", response={"metadata": {"tag": "A"}})
        error = await caller.refusal("response.create", event_id="B")
        await anyio.sleep(12)
    assert (error["event_id"], tags(caller)) == ("B", [None, None, "A"])


@on_virtual_time
async def test_stop_gets_silence_though_a_tools_result_is_waiting():
    async with calling(replying([LOOK], COUNT, "Sunny.")) as caller:
        await result_during_a_reply(caller)
        await caller.send("response.create", response={"metadata": {"tag": "A"}})
        await caller.say("stop")
        await anyio.sleep(12)
    assert "Sunny" not in caller.spoken()
    assert (tags(caller)[-1], caller.statuses()[-1]) == ("A", "cancelled")


@pytest.mark.parametrize("words", ["yes", "what time is it"])
@on_virtual_time
async def test_a_side_response_during_the_callers_turn_disturbs_neither(words):
    async with calling(replying([2.0, "A summary."], "Good.")) as caller:
        caller.start_saying(words)
        await caller.until(STARTED)
        await caller.send("response.create", response=side_response())
        await anyio.sleep(6)
    assert (caller.transcripts(), len(caller.seen(STARTED))) == ([words], 1)
    assert (caller.spoken(), caller.statuses()) == ("Good.", ["completed"] * 2)
    assert caller.seen("response.output_text.done")[0]["text"] == "A summary."


@on_virtual_time
async def test_a_few_side_responses_run_beside_a_reply_and_can_be_cancelled():
    async with calling(replying(COUNT, [2.0, "A summary."])) as caller:
        await caller.request("response.create", AUDIO)
        for _ in range(3):
            last = await caller.request(
                "response.create", "response.created", response=side_response()
            )
        error = await caller.refusal("response.create", response=side_response())
        await caller.send("response.cancel", response_id=last["response"]["id"])
        await anyio.sleep(8)
    assert error["code"] == "conversation_already_has_active_response"
    assert caller.statuses() == ["cancelled", "completed", "completed", "completed"]
    assert (caller.spoken(), caller.gaps()) == (COUNT, [])
    assert_responses_are_well_formed(caller)


@on_virtual_time
async def test_a_transcription_session_answers_neither_typed_text_nor_a_tools_result():
    script = Script()
    async with calling(script, DUPLEX + "&intent=transcription") as caller:
        await caller.send("input.text.append", text="Hello?")
        await caller.send("conversation.item.create", item=tool_result("a"))
        await anyio.sleep(5)
    assert not caller.seen("response.created") and not script.llm.requests


@pytest.mark.parametrize("first_word_after_s", [0.0, 5.0])
@on_virtual_time
async def test_a_reply_that_a_misheard_noise_cut_short_goes_on(first_word_after_s):
    class HearsWordsInNoise(ToneAsr):
        async def decode(self, audio, options, due):
            async for heard in super().decode(audio, options, due):
                invents = len(self.heard) == 1
                yield type(heard)("what time is it" if invents else heard.text, "en", 0.9)

    script = Script(ScriptedLlm([[first_word_after_s, COUNT], COUNT]), HearsWordsInNoise())
    async with calling(script) as caller:
        await caller.request("response.create", "response.created")
        await anyio.sleep(1)
        await caller.say(f"{NOISE} " * 6)
        await anyio.sleep(20)
    assert caller.statuses() == ["cancelled", "completed"]
    assert caller.spoken().endswith("twenty.") and not caller.transcripts()


@on_virtual_time
async def test_an_item_may_not_take_the_id_of_the_turn_in_progress():
    async with calling() as caller:
        caller.start_saying("what time is it")
        item = user_text("Mine.", id=(await caller.until(STARTED))["item_id"])
        error = await caller.refusal("conversation.item.create", item=item)
        await caller.until(DONE)
    assert error["code"] == "item_create_duplicate_item_id"
    assert (caller.transcripts(), caller.close_code) == (["what time is it"], None)


@on_virtual_time
async def test_the_voice_prompts_a_silent_caller_for_a_native_model():
    script = Script(native=UnitModel())
    async with calling(script, turn_detection={"idle_timeout_ms": 5000}) as caller:
        await caller.until(DONE, 2)
    assert (caller.statuses(), caller.spoken()) == (["completed"] * 2, "Are you still there?" * 2)


@on_virtual_time
async def test_a_native_model_gets_a_responses_instructions_and_refuses_its_input():
    script = Script(native=UnitModel())
    async with calling(script) as caller:
        error = await caller.refusal("response.create", response={"input": [user_text("Hi.")]})
        await caller.request("response.create", DONE, response={"instructions": "Greet them."})
    assert "own history" in error["message"] and caller.statuses() == ["completed"]
    assert [unit.text for unit in script.native.units if unit.text] == ["Greet them."]


@pytest.mark.parametrize(("drafts", "counts"), [(True, [2, 1, 1]), (False, [0, 0, 0])])
@on_virtual_time
async def test_drafts_are_counted_and_can_be_turned_off(drafts, counts):
    script = replying([0.5, "Sure."])
    detection = {"type": "server_vad", "silence_duration_ms": 900}
    async with calling(script, settings={"drafts": drafts}, turn_detection=detection) as caller:
        await caller.say("a coffee")
        await anyio.sleep(0.6)
        await caller.say("and milk please")
        await caller.until(DONE)
    states = ("started", "used", "withdrawn")
    assert [caller.server.metric("drafts_total", state=state) for state in states] == counts
    assert (len(script.llm.requests), caller.spoken()) == (2 if drafts else 1, "Sure.")


@pytest.mark.parametrize(("language", "turns"), [("en", []), ("pt", ["um"])])
@on_virtual_time
async def test_um_is_a_word_in_portuguese(language, turns):
    async with calling(Script(asr=ToneAsr(language=language))) as caller:
        await caller.say("um")
        await anyio.sleep(4)
    assert caller.transcripts() == turns
