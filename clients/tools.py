"""Functions that the model may call, and the rule for when their results are spoken."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from antiphon.clients.events import Event, declined_because

log = logging.getLogger(__name__)


@dataclass
class ToolCall:
    """`interrupted` is set if the caller speaks up while the handler runs.

    The handler is not cancelled, because only it knows whether its work can be left half done.
    Whatever it returns goes into the conversation.
    """

    arguments: dict[str, Any]
    interrupted: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(frozen=True)
class Tool:
    """`parameters` is a JSON Schema. The handler returns text, or anything that JSON can hold."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    handler: Callable[[ToolCall], Awaitable[object]]

    def declaration(self) -> dict[str, Any]:
        return {
            "type": "function",
            "name": self.name,
            "description": self.description,
            "parameters": dict(self.parameters),
        }


class Toolbox:
    """Runs calls, and follows the events to know when to ask for the reply that uses them."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self._unanswered: dict[str, ToolCall] = {}
        self._results_unspoken = False
        self._caller_speaking = False
        self._responding = False

    def begin(self, event: Event) -> Awaitable[str]:
        """Takes on a call at once, so that the very next event can interrupt it."""
        call = self._unanswered[event["call_id"]] = ToolCall({})
        return self._run(event["name"], event["arguments"], call)

    def apply(self, event: Event) -> bool:
        """Returns True when a reply is due: every result is in, and nobody has the floor."""
        match event["type"]:
            case "input_audio_buffer.speech_started":
                self._caller_speaking = True
                self.interrupt()
            case "input_audio_buffer.committed" | "input_audio_buffer.cleared":
                self._caller_speaking = False
            case "response.created":
                self._responding, self._results_unspoken = True, False
            case "response.done":
                self._responding = False
            case "response.listen" if reason := declined_because(event):
                self._caller_speaking = False
                self._results_unspoken &= reason != "stop"
            case "conversation.item.created" if event["item"]["type"] == "function_call_output":
                if self._unanswered.pop(event["item"]["call_id"], None):
                    self._results_unspoken = True
        busy = self._unanswered or self._caller_speaking or self._responding
        if busy or not self._results_unspoken:
            return False
        self._results_unspoken = False
        return True

    def interrupt(self) -> None:
        for call in self._unanswered.values():
            call.interrupted.set()

    def forget(self, call_id: str) -> None:
        """For a result that the server refused, so that later ones are not kept waiting."""
        self._unanswered.pop(call_id, None)

    def session_replaced(self) -> None:
        self._caller_speaking = self._responding = False

    async def _run(self, name: str, arguments: str, call: ToolCall) -> str:
        if name not in self.tools:
            return json.dumps({"error": f"there is no tool named {name}"})
        try:
            call.arguments.update(json.loads(arguments or "{}"))
            result = await self.tools[name].handler(call)
            return result if isinstance(result, str) else json.dumps(result)
        except Exception as error:
            # The model gets only the kind of failure: it would read the details to the caller.
            log.exception("the tool %r failed", name)
            return json.dumps({"error": f"the tool failed with {type(error).__name__}"})
