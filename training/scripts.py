"""Reads the dialogues. `docs/contributing.md` describes their format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from string import Template

from antiphon.engine.llm.base import ChatRequest, Message, Tool, ToolCall
from training.slots import draw_policies, draw_slots

DIALOGUES = Path(__file__).with_name("dialogues")
FINISHING_ROUNDS = ("details", "honesty", "steps")
"""Folders of dialogues that are learned after the main ones, in this order."""
_ROLES = {"U": "user", "S": "system", "R": "tool", "X": "assistant"}


@dataclass(frozen=True)
class Example:
    request: ChatRequest
    reply: Message


def read_agents(random: Random, folder: Path = DIALOGUES) -> list[list[Example]]:
    """Every reply to learn, grouped by the agent that gives it, with fresh values in the slots."""
    agents = []
    for path in sorted(folder.glob("*.txt")):
        for script in re.split(r"^agent:", path.read_text("utf-8"), flags=re.M)[1:]:
            padding = {"policies": draw_policies(random)} if "$policies" in script else {}
            filled = Template(script).substitute(draw_slots(random) | padding)
            agents.append(list(_examples(filled, random)))
    return agents


def _examples(script: str, random: Random) -> Iterator[Example]:
    instructions, *lines = (line.replace("\\n", "\n").strip() for line in script.splitlines())
    tools = [_tool(line) for line in lines if line.startswith("tool:")]
    random.shuffle(tools)
    history: list[Message] = []
    choice = "auto"
    for line in lines:
        kind, _, text = (part.strip() for part in line.partition(":"))
        if not line:
            history = []
            choice = "auto"
        elif kind == "N":
            choice = "none"
        elif kind in _ROLES:
            call_id = history[-1].calls[0].call_id if kind == "R" else None
            history.append(Message(_ROLES[kind], text, call_id=call_id))
        elif kind in ("A", "C"):
            reply = Message("assistant", text) if kind == "A" else _call(text, str(len(history)))
            yield Example(ChatRequest(instructions, tuple(history), tuple(tools), choice), reply)
            history.append(reply)
        elif kind != "tool":
            raise ValueError(f"cannot read the line {line!r}")


def _tool(line: str) -> Tool:
    name, fields, description = re.split(r"[()]", line.removeprefix("tool:"), maxsplit=2)
    named = (field.partition(":") for field in fields.split(",") if field)
    properties = {field.strip(): {"description": about.strip()} for field, _, about in named}
    return Tool(name.strip(), description.strip(), {"properties": properties})


def _call(text: str, call_id: str) -> Message:
    preamble, _, call = text.rpartition("\n")
    name, _, arguments = call.partition(" ")
    return Message("assistant", preamble, (ToolCall(call_id, name, arguments),))
