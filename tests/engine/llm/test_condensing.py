from dataclasses import replace

import pytest

from antiphon.engine.compute import at_once
from antiphon.engine.llm.base import ChatRequest, Message, ToolCall
from antiphon.engine.llm.condensing import condensed
from antiphon.engine.llm.embedded.model import EmbeddedModel
from tests.doubles.virtual_time import InlineCompute
from tests.engine.llm.chats import RecitingRuntime, dialogue, reply

pytestmark = pytest.mark.anyio


def older(*messages):
    """What is left of these messages when they come before the turns that stay whole."""
    recent = (Message("user", "Why?", key="recent"), Message("assistant", "Because."))
    kept = condensed(ChatRequest("", (*messages, *recent)), "recent").messages
    assert kept[-2:] == recent
    return [message.text for message in kept[:-2]]


@pytest.mark.parametrize(
    "told",
    ["I'm Sarah.", "Can I bring Anna?", "Is room 12 free?", "It's Biscuit. Is that all right?"],
)
def test_what_the_caller_told_stays_and_answered_questions_go(told):
    assert older(*dialogue("What do bees make?", "Honey.", told, "Very well.")) == [told]


def test_an_answer_keeps_the_question_that_it_answers():
    said = dialogue("When is lunch?", "At noon. For how many?", "Two.", "Good. Anything else?")
    assert older(*said, *dialogue("Is it far?", "No.")) == ["For how many?", "Two."]


def test_tool_calls_and_notes_stay_with_their_whole_turn():
    said = (
        Message("user", "Is it late?"),
        Message("assistant", "", (ToolCall("c1", "clock", "{}"),)),
        Message("tool", "23:00", call_id="c1"),
        Message("assistant", "It is eleven."),
        Message("user", "Is it?"),
        Message("system", "The caller is a member."),
    )
    assert older(*said) == [message.text for message in said]


async def long_call(template, whole_turns):
    """The prompt of each reply, the tokens that it waited for, and those computed before it."""
    runtime = RecitingRuntime(template, context=4096)
    model = EmbeddedModel(runtime, template, InlineCompute())
    model.whole_turns = whole_turns
    chat, said, turns = model.open(), [], []
    for turn in range(40):
        request = ChatRequest("Be kind.", dialogue(*said))
        before = runtime.tokens_computed
        await chat.prepare(request, at_once)
        ready = runtime.tokens_computed
        said.append("Why?" if turn else "Once more, " * 100 + "this is Sarah.")
        text, _ = await reply(chat, replace(request, messages=dialogue(*said)))
        said.append(text)
        turns.append((runtime.prompts[-1], runtime.tokens_computed - ready, ready - before))
    return zip(*turns[1:], strict=True)


async def test_a_long_calls_prompt_stops_growing_and_no_reply_waits_for_that(template):
    prompts, waited_for, prepared = await long_call(template, whole_turns=4)
    assert all("this is Sarah." in prompt for prompt in prompts)
    assert {prompt.count("Why?") for prompt in prompts[10:]} == {5, 6, 7, 8, 9}
    assert max(waited_for) < 20
    # The long first turn is copied to each new cache, and not computed again.
    assert max(prepared) < len(template.encode("Once more, " * 100))


async def test_with_no_limit_every_turn_stays_whole(template):
    prompts, _, _ = await long_call(template, whole_turns=None)
    assert prompts[-1].count("Why?") == 39
