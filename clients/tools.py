"""Functions that the model may call, and the rule for when their results are spoken."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from antiphon.clients.events import Event, declined_because, new_id
from antiphon.clients.history import Item

log = logging.getLogger(__name__)


@dataclass
class ToolCall:
    """`interrupted` is set if the caller speaks up while the handler runs.

    The handler is not cancelled, because only it knows whether its work can be left half done.
    Whatever it returns goes into the conversation. If the handler sets `reply` to False, the
    assistant does not speak about it.
    """

    arguments: dict[str, Any]
    interrupted: asyncio.Event = field(default_factory=asyncio.Event)
    reply: bool = True
    goodbye: str | None = None

    def hang_up(self, goodbye: str = "") -> None:
        """Once the handler has returned, the assistant says this and the call ends."""
        self.reply = False
        self.goodbye = goodbye


@dataclass(frozen=True)
class Tool:
    """`parameters` is a JSON Schema. The handler returns text, or anything that JSON can hold."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    handler: Callable[[ToolCall], Awaitable[object]]
    timeout_s: float | None = None
    """After this long the handler is cancelled, and the model is told that the tool failed."""
    confirm: bool = False
    """The handler runs only once the caller has heard each argument and has agreed."""

    def declaration(self) -> dict[str, Any]:
        declared = {
            "type": "function",
            "name": self.name,
            "description": self.description,
            "parameters": dict(self.parameters),
        }
        return declared | {"confirm": True} if self.confirm else declared


class Toolbox:
    """Runs calls, and follows the events to know when to ask for the reply that uses them."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self._unanswered: dict[str, ToolCall] = {}
        self._results_sent: dict[str, ToolCall] = {}
        """By the id of the result's item, until the server confirms it."""
        self._results_unspoken = False
        self._caller_speaking = False
        self._responding = False

    def begin(self, call_id: str) -> ToolCall:
        """Takes on a call at once, so that the very next event can interrupt it."""
        call = ToolCall({})
        self._unanswered[call_id] = call
        return call

    async def run(self, event: Event, call: ToolCall) -> Item:
        """Runs the handler, and returns the item that reports its result."""
        output = await self._output(event["name"], event["arguments"], call)
        item = {"id": new_id("item"), "type": "function_call_output", "call_id": event["call_id"]}
        self._results_sent[item["id"]] = call
        return item | {"output": output}

    def apply(self, event: Event) -> bool:
        """Returns True when a reply is due: every result is in, and nobody has the floor."""
        match event["type"]:
            case "input_audio_buffer.speech_started":
                self._caller_speaking = True
                self.interrupt()
            case "input_audio_buffer.committed" | "input_audio_buffer.cleared":
                self._caller_speaking = False
            case "response.created":
                self._responding = True
                # While a tool still runs, this may be only the holding phrase.
                if not self._unanswered:
                    self._results_unspoken = False
            case "response.done":
                self._responding = False
            case "response.listen" if reason := declined_because(event):
                self._caller_speaking = False
                self._results_unspoken &= reason != "stop"
            case "conversation.item.created" if event["item"]["type"] == "function_call_output":
                self._result_added(event["item"])
        busy = self._unanswered or self._caller_speaking or self._responding
        if busy or not self._results_unspoken:
            return False
        self._results_unspoken = False
        return True

    def _result_added(self, item: Item) -> None:
        awaited = self._unanswered.pop(item["call_id"], None)
        if call := self._results_sent.pop(item["id"], None):
            self._results_unspoken |= call.reply
        elif awaited:
            # The server has given up on this call, and tells the caller so itself.
            awaited.interrupted.set()

    def interrupt(self) -> None:
        for call in self._unanswered.values():
            call.interrupted.set()

    def forget(self, call_id: str) -> None:
        """For a result that the server refused, so that later ones are not kept waiting."""
        self._unanswered.pop(call_id, None)

    def session_replaced(self) -> None:
        self._caller_speaking = False
        self._responding = False

    async def _output(self, name: str, arguments: str, call: ToolCall) -> str:
        if name not in self.tools:
            return json.dumps({"error": f"there is no tool named {name}"})
        try:
            call.arguments.update(json.loads(arguments or "{}"))
            async with asyncio.timeout(self.tools[name].timeout_s):
                result = await self.tools[name].handler(call)
            return result if isinstance(result, str) else json.dumps(result)
        except Exception as error:
            # The model gets only the kind of failure: it would read the details to the caller.
            log.exception("the tool %r failed", name)
            return json.dumps({"error": f"the tool failed with {type(error).__name__}"})
