"""A larger model behind a chat endpoint, which the local one asks as it would any tool."""

import logging
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

from antiphon.engine.compute.priority import at_once
from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import ChatRequest, Knowledge, Message
from antiphon.engine.llm.remote.endpoint import Endpoint
from antiphon.realtime.agents.schema import ThinkerTable
from antiphon.realtime.calls.agent import FunctionTool
from antiphon.realtime.calls.served import ServerTool, ToolFailure

log = logging.getLogger(__name__)

THINKER_TOOL = "ask_expert"
_QUERY = {"type": "string", "description": "The caller's question"}
_BRIEF = (
    "Your answer is read aloud to a caller exactly as you write it. Give it in a few plain "
    "sentences, with no lists or markup. You have no tools, so claim no action."
)


def thinker_tool(
    table: ThinkerTable, endpoint: Endpoint, instructions: str, knowledge: Knowledge | None
) -> ServerTool:
    async def run(arguments: dict[str, Any], said: Sequence[Message]) -> str:
        query = arguments["query"]
        found = await knowledge.search(query, at_once) if knowledge else None
        passages = [each.quoted for each in found.passages] if found else []
        messages = [each for each in said if each.text]
        if not messages or messages[-1] != Message("user", query):
            messages.append(Message("user", query))
        request = ChatRequest(
            "\n\n".join([instructions, _BRIEF, *passages]),
            tuple(messages),
            reasoning_effort=table.reasoning_effort,
        )
        try:
            async with aclosing(endpoint.complete(request)) as parts:
                answer = "".join([part async for part in parts if isinstance(part, str)]).strip()
        except StageError as error:
            # The endpoint has taken keys and the caller's words out of this message.
            log.warning("the thinker failed: %s", error)
            raise ToolFailure("the expert did not answer") from None
        if not answer:
            raise ToolFailure("the expert gave no answer")
        return answer

    schema = {"type": "object", "properties": {"query": _QUERY}, "required": ["query"]}
    declaration = FunctionTool(name=THINKER_TOOL, description=table.description, parameters=schema)
    return ServerTool(declaration, run, table.timeout_s)
