"""An agent that the server runs itself, as a call sees it. `realtime/agents` makes these."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from antiphon.engine.llm.base import Knowledge, Message
from antiphon.realtime.calls.agent import FunctionTool

PERSONA = frozenset(
    """instructions tools tool_choice max_output_tokens temperature reasoning_effort voice speed
    ref_text pronunciations holding_phrase holding_after_ms tool_timeout_s""".split()
)
"""The settings that say who an agent is. A lock fixes them, and a hand-off replaces them all.
The others suit the agent to a caller's microphone and line."""


class ToolFailure(Exception):
    """The model and the log are given the message, so it names no address and no secret."""


@dataclass(frozen=True)
class HandOff:
    to: str
    """The `key` of the agent that takes the call."""


@dataclass(frozen=True)
class Goodbye:
    text: str


@dataclass(frozen=True)
class Transfer:
    to: str
    say: str
    apology: str


@dataclass(frozen=True)
class Press:
    keys: str


ToolResult = str | HandOff | Goodbye | Transfer | Press
RunTool = Callable[[dict[str, Any], Sequence[Message]], Awaitable[ToolResult]]
"""Takes the arguments, and what has been said so far."""


@dataclass(frozen=True)
class Secret:
    """An argument that the server asks the caller for, and that the model never sees."""

    argument: str
    ask: str
    digits: int | None = None


@dataclass(frozen=True)
class ServerTool:
    declaration: FunctionTool
    run: RunTool
    timeout_s: float | None = None
    secret: Secret | None = None


@dataclass(frozen=True, eq=False)
class ServedAgent:
    key: str
    """Tells agents apart, since two files in different folders may have one name."""
    name: str
    settings: Mapping[str, Any]
    """The fields of `AgentSpec` that the agent sets, other than its tools."""
    tools: Mapping[str, ServerTool] = field(default_factory=dict)
    greeting: str | None = None
    languages: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    locked: bool = False
    knowledge: Knowledge | None = None
    thinker: str | None = None
    """The name of the tool that asks a larger model."""
    voicemail: str | None = None


@dataclass(frozen=True)
class Roster:
    offered: Sequence[ServedAgent] = ()
    """Those that a caller can reach directly. The first answers unless another is asked for."""
    by_key: Mapping[str, ServedAgent] = field(default_factory=dict)
    """These, and those that are reached only by a hand-off."""

    def named(self, model: object) -> ServedAgent | None:
        return next((agent for agent in self.offered if agent.name == model), None)

    def at_number(self, called: str | None) -> ServedAgent | None:
        number = digits_of(called or "")
        return next((agent for agent in self.offered if number in agent.numbers), None)

    def has_tool(self, name: str) -> bool:
        return any(name in agent.tools for agent in self.by_key.values())


def digits_of(number: str) -> str:
    return "".join(filter(str.isdecimal, number))


def overlaid(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Settings from two sources. A table that both have keeps the keys of both."""
    both = {
        name: under[name] | value
        for name, value in over.items()
        if isinstance(value, dict) and isinstance(under.get(name), dict)
    }
    return {**under, **over, **both}
