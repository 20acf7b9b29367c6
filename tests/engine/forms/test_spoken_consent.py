"""Consent in whole spoken calls, where what counts is what had been played."""

import json

import anyio
import pytest

from antiphon.engine.forms.clerk import Clerk
from antiphon.engine.forms.reader import questions
from antiphon.engine.forms.reader.reading import Reading
from antiphon.engine.llm.base import ToolCall
from tests.doubles.caller import AUDIO, CALLED, DONE, calling, user_text
from tests.doubles.stages import Script, ScriptedLlm
from tests.doubles.virtual_time import on_virtual_time

SCHEMA = {"type": "object", "properties": {"seats": {"type": "integer"}}}
BOOK = {"type": "function", "name": "book", "parameters": SCHEMA, "confirm": True}
EAGER = [ToolCall("a", "book", '{"seats": 4}')]
QUESTION = "I am calling about the table that you wanted, with four seats. Shall I book it?"


class LiteralReader:
    async def read(self, query, due):
        if query.question == questions.AGREES:
            return Reading(yes=float(query.text.lower().startswith("yes")))
        return Reading(yes=float(query.question == questions.SEEKS_CONSENT and "?" in query.text))


def eager_model():
    llm = ScriptedLlm([EAGER] * 4)
    return llm, Script(Clerk(llm, LiteralReader()))


@pytest.mark.parametrize("tool", [BOOK, {"type": "function", "function": BOOK | {"confirm": None}}])
@on_virtual_time
async def test_only_a_marked_tool_waits_for_a_yes(tool):
    async with calling(eager_model()[1], tools=[tool]) as caller:
        await caller.say("the weather please")
        await caller.until(DONE)
        await anyio.sleep(1)
        if tool is BOOK:
            assert "seats 4. Shall I go ahead?" in caller.spoken() and not caller.seen(CALLED)
            await caller.say("yes")
            await anyio.sleep(3)
    assert [json.loads(each["arguments"]) for each in caller.seen(CALLED)] == [{"seats": 4}]


@on_virtual_time
async def test_a_yes_that_cuts_the_read_back_off_gets_it_again():
    async with calling(eager_model()[1], tools=[BOOK]) as caller:
        await caller.request("response.create", AUDIO)
        await anyio.sleep(1.2)
        await caller.send("response.cancel")
        await caller.say("yes")
        await anyio.sleep(8)
    assert not caller.seen(CALLED) and caller.spoken().count("Just to confirm") == 2


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("early", [False, True])
@on_virtual_time
async def test_a_yes_over_a_protected_reply_does_not_answer_its_later_question(early, typed):
    llm, script = eager_model()
    async with calling(script, tools=[BOOK]) as caller:
        protected = {"say": QUESTION, "interruptible": False}
        await caller.request("response.create", AUDIO, response=protected)
        await anyio.sleep(0.5 if early else 8)
        if typed:
            await caller.send("conversation.item.create", item=user_text("yes"))
            await anyio.sleep(8)
            await caller.send("response.create")
        else:
            await caller.say("yes the weather please")
        await anyio.sleep(15)
    assert len(caller.seen(CALLED)) == (not early)
    assert bool(llm.requests[-1].messages[-1].unheard) == early
