import numpy as np
import pytest

from antiphon.engine.compute import at_once
from antiphon.engine.config import DEFAULT_INSTRUCTIONS
from antiphon.engine.llm.base import ChatRequest, Message
from antiphon.engine.llm.embedded.kv_cache import KvCache
from antiphon.engine.llm.embedded.model import EmbeddedModel
from antiphon.engine.llm.embedded.runner import ModelRunner
from antiphon.engine.runtime.logits import softmax
from tests.doubles.virtual_time import InlineCompute
from tests.engine.llm.chats import dialogue, reply

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def model(runtime, template):
    model = EmbeddedModel(runtime, template, InlineCompute(), adapted=runtime.adapted)
    await model.warm_up(DEFAULT_INSTRUCTIONS)
    return model


def request(*texts, instructions=DEFAULT_INSTRUCTIONS):
    return ChatRequest(instructions, dialogue(*texts), max_tokens=60)


async def test_a_rewound_cache_gives_what_a_fresh_one_does(runtime, template):
    used, fresh = (KvCache(ModelRunner(runtime, InlineCompute(), piece)) for piece in (5, 100))
    await used.logits_after(
        template.encode("The capital of Peru, which lies by the sea, is"), at_once
    )
    wanted = template.encode("The capital of France is")
    rewound, expected = [
        softmax(await cache.logits_after(wanted, at_once)) for cache in (used, fresh)
    ]
    assert np.abs(rewound - expected).max() < 0.05
    assert template.decode([rewound.argmax()]) == " Paris"


async def test_it_answers_briefly(model):
    text, usage = await reply(model.open(), request("What is the capital of Italy?"))
    assert "Rome" in text and len(text.split()) < 25 and not usage.hit_limit


async def test_it_remembers_the_conversation_from_its_cache(model):
    chat, said = model.open(), ["My dog is called Biscuit.", "That is a nice name."]
    await chat.prepare(request(*said), at_once)
    text, usage = await reply(chat, request(*said, "What is my dog called?"))
    assert "Biscuit" in text and usage.input_tokens - usage.cached_tokens < 15


async def test_it_follows_instructions(model):
    instructions = "You work at Luigi's Pizzeria. Your name is Marco."
    text, _ = await reply(model.open(), request("What is your name?", instructions=instructions))
    assert "Marco" in text


async def test_one_chat_leaves_nothing_for_another(model):
    question = request("What is the secret word?")
    alone = await reply(model.open(), question)
    await reply(model.open(), request("What is the secret word? It is pumpkin."))
    assert await reply(model.open(), question) == alone


async def test_it_tells_a_finished_request_from_an_unfinished_one(model):
    chat = model.open()
    finished = await chat.completeness(request("I would like a coffee with milk."), at_once)
    unfinished = await chat.completeness(request("I would like a coffee with."), at_once)
    assert finished > 0.1 > 0.01 > unfinished


async def test_it_keeps_to_a_role_and_its_facts(model):
    instructions = (
        "You are the desk of Reed's Kayaks. Keep it short. A kayak is 14 dollars an hour."
    )
    chat = model.open()
    text, _ = await reply(chat, request("What does a kayak cost?", instructions=instructions))
    assert "14" in text and len(text.split()) < 25
    text, _ = await reply(chat, request("I'd like to rent one.", instructions=instructions))
    assert text and "sorry" not in text.lower() and "AI" not in text


async def test_it_can_speak_first_and_go_on_after_that(model):
    instructions = "You are Nora at Reed's Kayaks."
    chat = model.open()
    greeting, _ = await reply(chat, request(instructions=instructions))
    assert "Nora" in greeting or "Reed" in greeting
    history = (Message("assistant", greeting), Message("user", "What is the capital of Italy?"))
    assert "Rome" in (await reply(chat, ChatRequest(instructions, history, max_tokens=60)))[0]
