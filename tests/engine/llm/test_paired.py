from dataclasses import replace

import pytest

from antiphon.engine.llm.base import ChatRequest, Tool, ToolCall, Usage
from antiphon.engine.llm.paired import PairedChat
from tests.engine.llm.chats import dialogue, reply

pytestmark = pytest.mark.anyio

CALL = ToolCall("c1", "tide", "{}")
REQUEST = ChatRequest("", dialogue("When is high tide?"), (Tool("tide", "", {}),))


class Writes:
    def __init__(self, *parts):
        self.parts, self.requests = parts, []

    async def generate(self, request, due):
        self.requests.append(request)
        for part in self.parts:
            yield part


@pytest.mark.parametrize(
    ("chosen", "heard"),
    [
        ((CALL, Usage(1)), ("", CALL, Usage(1))),
        (("Small", " talk.", Usage(1)), ("Large talk.", Usage(2))),
        (("One moment.", CALL, Usage(1)), ("Large talk.", CALL, Usage(2))),
    ],
)
async def test_the_words_are_one_models_and_the_calls_the_others(chosen, heard):
    speaking = Writes("Large", " talk.", Usage(2))
    assert await reply(PairedChat(speaking, Writes(*chosen)), REQUEST) == heard
    assert not any(request.allowed_tools for request in speaking.requests)


async def test_with_no_tool_allowed_only_one_model_runs():
    chat = PairedChat(Writes("Hello.", Usage(2)), calling := Writes(CALL))
    assert await reply(chat, replace(REQUEST, tool_choice="none")) == ("Hello.", Usage(2))
    assert not calling.requests
