"""Functions that the model may call."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from antiphon.clients.events import Event, new_id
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
    """Runs tool calls. The server alone decides when their results are spoken about."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self._running: dict[str, ToolCall] = {}

    def begin(self, call_id: str) -> ToolCall:
        """Takes on a call at once, so that the very next event can interrupt it."""
        tool_call = ToolCall({})
        self._running[call_id] = tool_call
        return tool_call

    async def run(self, event: Event, tool_call: ToolCall) -> Item:
        """Runs the handler, and returns the item that reports its result."""
        output = await self._output(event["name"], event["arguments"], tool_call)
        self._running.pop(event["call_id"], None)
        item = {"id": new_id("item"), "type": "function_call_output", "call_id": event["call_id"]}
        return item | {"output": output}

    def apply(self, event: Event) -> None:
        match event["type"]:
            case "input_audio_buffer.speech_started":
                self.interrupt()
            case "conversation.item.created" if event["item"]["type"] == "function_call_output":
                # The server has given up on a call that still runs, and tells the caller so itself.
                if tool_call := self._running.get(event["item"]["call_id"]):
                    tool_call.interrupted.set()

    def interrupt(self) -> None:
        for tool_call in self._running.values():
            tool_call.interrupted.set()

    async def _output(self, name: str, arguments: str, tool_call: ToolCall) -> str:
        if name not in self.tools:
            return json.dumps({"error": f"there is no tool named {name}"})
        try:
            tool_call.arguments.update(json.loads(arguments or "{}"))
            async with asyncio.timeout(self.tools[name].timeout_s):
                result = await self.tools[name].handler(tool_call)
            return result if isinstance(result, str) else json.dumps(result)
        except Exception as error:
            # The model gets only the kind of failure: it would read the details to the caller.
            log.exception("the tool %r failed", name)
            return json.dumps({"error": f"the tool failed with {type(error).__name__}"})
