"""Tool calls by embedded models whose templates know nothing of tools."""

import json
from dataclasses import replace

import jsonschema
import numpy as np
import pytest

from antiphon.engine.compute import at_once
from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import ChatRequest, Message, Tool
from antiphon.engine.llm.embedded.model import EmbeddedModel
from antiphon.engine.llm.embedded.scores import Scores
from tests.doubles.virtual_time import InlineCompute
from tests.engine.llm.chats import RecitingRuntime, dialogue, reply

pytestmark = pytest.mark.anyio


def tool(name, description, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return Tool(name, description, schema)


TIDES = tool(
    "next_tide", "The time of the next high tide at a harbour.", harbour={"type": "string"}
)
HORN = tool("sound_horn", "Sound the boat's horn.", blasts={"type": "integer"})
BOAT = ChatRequest("You help on a boat. Be brief.", tools=(TIDES, HORN), max_tokens=60)


@pytest.fixture(scope="module")
def chat(runtime, template):
    return EmbeddedModel(runtime, template, InlineCompute(), adapted=runtime.adapted).open()


def saying(text, choice="auto"):
    return replace(BOAT, messages=dialogue(text), tool_choice=choice)


async def test_the_default_model_suggests_a_call_and_says_its_result(chat):
    request = saying("When is high tide in Dover?")
    call = await chat.suggest(request, at_once)
    assert (call.name, json.loads(call.arguments)) == ("next_tide", {"harbour": "Dover"})
    result = Message("tool", '{"high_tide": "4:20 pm"}', call_id=call.call_id)
    history = (*request.messages, Message("assistant", "", (call,)), result)
    text, _usage = await reply(chat, replace(request, messages=history))
    assert "4:20" in text and "{" not in text


async def test_the_default_model_calls_none_for_small_talk(chat):
    request = saying("Good morning, how are you?")
    text, _usage = await reply(chat, request)
    assert text and await chat.suggest(request, at_once) is None


async def test_tool_choice_holds_in_every_form(chat):
    text, _usage = await reply(chat, saying("When is high tide in Dover?", "none"))
    assert text and "next_tide" not in text
    _, call, _ = await reply(chat, saying("Good morning!", "required"))
    assert call.name in ("next_tide", "sound_horn")
    _, call, _ = await reply(chat, saying("When is high tide in Dover?", "sound_horn"))
    assert call.name == "sound_horn" and isinstance(json.loads(call.arguments)["blasts"], int)


class RandomRuntime(RecitingRuntime):
    """A model with no idea of what it writes, so that only the grammar can keep it right."""

    def __init__(self, template, seed):
        super().__init__(template, context=2048)
        self._random = np.random.default_rng(seed)

    def forward(self, pieces):
        return [[Scores.of(self._random.normal(size=49_152).astype("f"))]]


@pytest.mark.parametrize("adapted", [False, True])
@pytest.mark.parametrize("seed", range(3))
async def test_arguments_fit_the_schema_whatever_the_model_would_write(template, adapted, seed):
    order = tool(
        "order",
        "",
        size={"enum": ["small", "große"]},
        count={"type": "integer", "minimum": 1, "maximum": 9},
        extras={"type": "array", "items": {"type": "boolean"}, "maxItems": 2},
        note={"type": "object", "properties": {}, "additionalProperties": False},
        code={"type": "string", "pattern": "^[A-Z]{3}$"},
    )
    tools = (order, replace(order, name="order_again"))
    model = EmbeddedModel(RandomRuntime(template, seed), template, InlineCompute(), adapted=adapted)
    _, call, _ = await reply(model.open(), ChatRequest("", dialogue("Hi."), tools, "required"))
    assert call.name in ("order", "order_again")
    jsonschema.validate(json.loads(call.arguments), order.parameters)


@pytest.mark.parametrize(("pattern", "value"), [("^[{<A]$", "A"), ("^[{]$", "{")])
async def test_a_value_begins_like_a_placeholder_only_if_it_must(template, pattern, value):
    class FondOfBraces(RecitingRuntime):
        def forward(self, pieces):
            logits = np.zeros(49_152, "f")
            for liking, text in enumerate([' "', "A", "<", "{", ' "{'], 1):
                logits[template.encode(text)[-1]] = liking
            return [[Scores.of(logits)]]

    chat = EmbeddedModel(FondOfBraces(template, context=2048), template, InlineCompute()).open()
    mark = tool("mark", "", sign={"type": "string", "pattern": pattern})
    _, call, _ = await reply(chat, ChatRequest("", dialogue("Hi."), (mark,), "mark"))
    assert json.loads(call.arguments) == {"sign": value}


async def test_a_call_that_runs_out_of_tokens_is_not_made(template):
    chat = EmbeddedModel(RandomRuntime(template, 0), template, InlineCompute()).open()
    text, usage = await reply(chat, replace(saying("Hi.", "next_tide"), max_tokens=4))
    assert text == "" and usage.hit_limit


async def test_a_schema_that_nothing_fits_is_named(template):
    impossible = tool("odd", "", n={"type": "integer", "minimum": 2, "maximum": 1})
    chat = EmbeddedModel(RandomRuntime(template, 0), template, InlineCompute()).open()
    with pytest.raises(StageError, match="schema of odd"):
        await reply(chat, ChatRequest("", dialogue("Hi."), (impossible,), "odd"))


@pytest.mark.parametrize("name", ["horn", "horn_twice"])
async def test_a_name_that_starts_another_is_told_from_it(template, name):
    class Naming(RecitingRuntime):
        def forward(self, pieces):
            ((scores,),) = super().forward(pieces)
            scores.logits[template.encode("_")] += 1
            return [[scores]]

    chat = EmbeddedModel(Naming(template, name + " {}", 2048), template, InlineCompute()).open()
    tools = (Tool("horn", "", {}), Tool("horn_twice", "", {}))
    _, call, _ = await reply(chat, ChatRequest("", dialogue("Honk."), tools, "required"))
    assert call.name == name
