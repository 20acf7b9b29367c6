"""How the documents and the thinker enter a reply, with the real search and the real reader."""

import json
from dataclasses import dataclass

import pytest

from antiphon.engine.compute.priority import at_once
from antiphon.engine.forms import wording
from antiphon.engine.forms.clerk import Clerk
from antiphon.engine.forms.reader.runtime import OnnxReader
from antiphon.engine.knowledge.index import Index
from antiphon.engine.knowledge.models import SearchModels
from antiphon.engine.knowledge.passages import passages_of
from antiphon.engine.llm.base import ChatRequest, Message, Tool, ToolCall
from antiphon.engine.settings import EngineSettings
from tests.doubles.stages import ScriptedLlm
from tests.doubles.virtual_time import InlineCompute

pytestmark = [pytest.mark.slow, pytest.mark.anyio]

PETS = "Dogs and cats are welcome, for ten dollars a night."
CANCELLING = "You may cancel a room for free until noon on the day before."
PARTIES = "The loft holds forty guests."
FAQ = f"""
## Do you host private parties?
{PARTIES}
## Are pets allowed?
{PETS}
## Can I cancel a booking?
{CANCELLING}
## When is breakfast?
From seven until ten.
"""
INSTRUCTIONS = "You answer for a hotel. The manager is called Ada."


def tool(name, description, /, **arguments):
    fields = {key: {"type": "string", "description": text} for key, text in arguments.items()}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return Tool(name, description, schema, confirm=name == "book_room")


BOOK = tool("book_room", "Book a room.", day="The day of the week")
THINK = tool("ask_expert", "Work out the answer to a hard question.", query="The question")


@dataclass
class SmallModel(ScriptedLlm):
    has_tool_format: bool = False


@pytest.fixture(scope="module")
def reply():
    settings, compute = EngineSettings(), InlineCompute()
    index = Index(passages_of(FAQ), INSTRUCTIONS, SearchModels(settings, 1), compute)
    reader = OnnxReader(settings.reader, settings.cache_dir, compute)

    async def reply(*said, model=None, tools=(BOOK,), chats=None):
        """The caller speaks first, and the two take turns."""
        messages = tuple(
            each if isinstance(each, Message) else Message(("user", "assistant")[at % 2], each)
            for at, each in enumerate(said)
        )
        thinker = THINK.name if THINK in tools else None
        request = ChatRequest(INSTRUCTIONS, messages, tools, knowledge=index, thinker=thinker)
        chat = Clerk(model or SmallModel(["The model talks."]), reader).open()
        chat = chat if chats is None else chats.setdefault(0, chat)
        parts = [part async for part in chat.generate(request, at_once)]
        calls = [part for part in parts if isinstance(part, ToolCall)]
        return calls or "".join(part for part in parts if isinstance(part, str))

    return reply


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Can I bring my dog?", PETS),
        ("Can I cancel my room later?", CANCELLING),
        ("Is there a tennis court?", wording.DO_NOT_KNOW),
        ("Who is the manager?", "The model talks."),
        ("Hi, how are you today?", "The model talks."),
        ("Can I book a room?", "What day would you like?"),
    ],
)
async def test_a_small_model_leaves_to_the_documents_only_what_is_theirs(reply, question, answer):
    assert await reply(question) == answer


@pytest.mark.parametrize(
    ("key", "schema"),
    [
        ("people", {"type": "integer", "description": "The number of people"}),
        ("name", {"type": "string", "description": "The caller's name"}),
        ("time", {"type": "string", "description": "The time, as HH:MM"}),
        ("date", {"type": "string", "format": "date"}),
    ],
)
async def test_a_booking_goes_on_after_a_question_and_takes_no_value_from_it(reply, key, schema):
    fields = {"type": "object", "properties": {key: schema}, "required": [key]}
    same_call = {"tools": (Tool("book_room", "Book a room.", fields, confirm=True),), "chats": {}}
    history = ["I'd like to book a room."]
    history.append(asked := await reply(*history, **same_call))
    for question, answer in [
        ("Are dogs allowed?", PETS),
        ("When is breakfast?", "From seven until ten."),
    ]:
        history += [question, await reply(*history, question, **same_call)]
        assert history[-1] == f"{answer} {asked}"


async def test_a_question_needs_no_question_mark(reply):
    asked = await reply("I'd like to book a room.")
    said = await reply("I'd like to book a room.", asked, "Before that is their breakfast.")
    assert said == f"From seven until ten. {asked}"


async def test_a_question_that_sounds_like_a_booking_leaves_none_open(reply):
    same_call = {}
    assert await reply("Can I book a private party?", chats=same_call) == PARTIES
    history = ("Can I book a private party?", PARTIES, "When is breakfast?")
    assert await reply(*history, chats=same_call) == "From seven until ten."


async def test_the_name_in_a_greeting_is_not_taken_for_the_callers(reply):
    book = tool("book_room", "Book a room.", day="The day of the week", name="The caller's name")
    greeting = Message("assistant", "The Brass Lantern, how can I help you?")
    wish = Message("user", "I'd like to book a room on Friday.")
    assert await reply(greeting, wish, tools=(book,)) == "What is your name?"


async def test_an_endpoint_gets_the_best_passages_after_the_last_words(reply):
    model = ScriptedLlm()
    await reply("When is breakfast?", "At seven.", "Can I bring my dog?", model=model)
    first, _, (_, last) = model.prompt()
    assert first == ("user", "When is breakfast?")
    assert last.startswith("Can I bring my dog?") and PETS in last and "until ten" not in last
    await reply("Is there a tennis court?", model=model)
    assert "say that you don't know" in model.prompt()[-1][1]


async def test_the_thinker_gets_what_the_documents_lack_unless_the_caller_withdraws_it(reply):
    question = "Why is the sky blue?"
    (call,) = await reply(question, tools=(BOOK, THINK))
    assert (call.name, json.loads(call.arguments)) == ("ask_expert", {"query": question})
    answer = Message("tool", "Air scatters blue light.", call_id=call.call_id, late=True)
    never_mind = "Never mind, forget it."
    waiting = Message("tool", "No result yet.", call_id=call.call_id, pending=True)
    history = (question, Message("assistant", "", (call,)), waiting, Message("user", never_mind))
    assert await reply(*history, tools=(BOOK, THINK)) == wording.DROPPED
    for meanwhile, said in [
        ("Take your time.", answer.text),
        (never_mind, wording.ANSWER_HAS_COME),
    ]:
        asking = Message("assistant", "All right.", (call,))
        history = (question, "One moment.", meanwhile, asking, answer)
        assert await reply(*history, tools=(BOOK, THINK)) == said
