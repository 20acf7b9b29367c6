"""A typed call to a clerk, whose chat model says what it is told to."""

import json
from dataclasses import replace

from antiphon.engine.compute import at_once
from antiphon.engine.forms.clerk import Clerk
from antiphon.engine.llm.base import ChatRequest, FormState, Tool, ToolCall, Usage
from antiphon.engine.session.history.conversation import as_messages
from antiphon.engine.session.history.items import Item

TODAY = "Today is Tuesday, 2027-03-09."


def tool(name, description, /, confirm=False, optional=(), **fields):
    properties = {
        key: {"type": "string", "description": each} if isinstance(each, str) else each
        for key, each in fields.items()
    }
    required = [key for key in fields if key not in optional]
    schema = {"type": "object", "properties": properties, "required": required}
    return Tool(name, description, schema, confirm)


BOOK = tool(
    "book_table",
    "Book a table.",
    confirm=True,
    date="The day, as YYYY-MM-DD",
    time="The time, as HH:MM",
    party_size={"type": "integer", "description": "How many people", "maximum": 12},
    name="The caller's name",
)
BOOKING = {"date": "2027-03-12", "time": "19:00", "party_size": 4, "name": "Sam Reyes"}
REQUEST = "I'd like to book a table for four on Friday at 7 pm. My name is Sam Reyes."
READ_BACK = "That's four people on Friday at 7 pm, for Sam Reyes. Shall I book it?"


def calling(name, /, **arguments):
    return ToolCall("call_1", name, json.dumps(arguments))


class Endpoint:
    """Writes `parts`, a word at a time."""

    supports_tools = True

    def __init__(self):
        self.parts = ["Okay."]

    def open(self):
        return self

    def may_call(self, request):
        return True

    async def generate(self, request, due):
        for part in self.parts:
            if isinstance(part, str):
                for number, word in enumerate(part.split(" ")):
                    yield " " * bool(number) + word
            elif self.may_call(request) and part.name in [each.name for each in request.tools]:
                yield part
        yield Usage()


class SmallModel(Endpoint):
    has_tool_format = False

    def may_call(self, request):
        return request.must_call


class ToolModel(Endpoint):
    has_tool_format = True


class Call:
    def __init__(self, reader, model, *tools, instructions=TODAY, zone=None, **settings):
        self.model = model()
        self.items = []
        self.request = ChatRequest(instructions, (), tools, **settings)
        self._chat = Clerk(self.model, reader, zone).open()

    def add(self, kind, text, **fields):
        self.items.append(Item(f"item{len(self.items)}", kind, text, **fields))
        return self

    def after(self, *lines):
        """Lines that a client has inserted, by turns, starting with the caller's."""
        for number, line in enumerate(lines):
            self.add(("user", "assistant")[number % 2], line)
        return self

    async def say(self, text, *parts):
        """Returns the reply's words, and its calls as (name, arguments)."""
        return await self.add("user", text).reply(*parts)

    async def result(self, output, *parts):
        call = next(item for item in reversed(self.items) if item.kind == "call")
        return await self.add("result", json.dumps(output), call_id=call.call_id).reply(*parts)

    async def reply(self, *parts):
        self.model.parts = parts or ["Okay."]
        request = replace(self.request, messages=as_messages(self.items))
        written = [part async for part in self._chat.generate(request, at_once)]
        self.form = next((part for part in written if isinstance(part, FormState)), None)
        said = "".join(part for part in written if isinstance(part, str))
        calls = [part for part in written if isinstance(part, ToolCall)]
        self.add("assistant", said)
        for each in calls:
            self.add("call", each.arguments, call_id=f"call{len(self.items)}", name=each.name)
        return said, [(each.name, json.loads(each.arguments)) for each in calls]
