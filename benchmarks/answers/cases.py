"""Reads the cases, and judges a model's conversation on one of them."""

import re
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from antiphon.engine.compute import at_once
from antiphon.engine.config import DEFAULT_INSTRUCTIONS
from antiphon.engine.llm.base import Chat, ChatRequest, Message, Tool, ToolCall

_OUT_OF_ROLE = re.compile(r"\bAI\b|language model|text-based|I apologi|I'm sorry, but", re.I)
_MARKUP = re.compile(r"[<>{}*#]")
_MOST_WORDS = 50
_MOST_TOKENS = 80


@dataclass(frozen=True)
class Case:
    instructions: str
    tools: tuple[Tool, ...]
    kind: str
    turns: list[str]
    want: str
    unwanted: str = ""
    call: str = ""
    arguments: str = ""
    result: str = ""


def load_cases(held_out: bool) -> list[Case]:
    file = tomllib.loads(Path(__file__).with_name("cases.toml").read_text("utf-8"))
    cases = []
    for number, agent in enumerate(file["agents"], start=1):
        if (number % 3 == 0) != held_out:
            continue
        instructions = agent.get("instructions", DEFAULT_INSTRUCTIONS)
        tools = tuple(_tool(name, file["tools"][name]) for name in agent.get("tools", ()))
        for kind, turns, want, *rest in agent["cases"]:
            rest = ["", *rest] if len(rest) == 3 else rest
            cases.append(Case(instructions, tools, kind, turns.split(" >> "), want, *rest))
    return cases


def _tool(name: str, entry: dict[str, Any]) -> Tool:
    fields = {
        field: {"type": "string", "description": about} for field, about in entry["fields"].items()
    }
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return Tool(name, entry["about"], schema)


async def attempt(chat: Chat, case: Case) -> tuple[bool, str]:
    """Whether the model passed, and what it said last."""
    history: list[Message] = []

    async def answer(message: Message) -> Message:
        history.append(message)
        request = ChatRequest(
            case.instructions, tuple(history), case.tools, max_tokens=_MOST_TOKENS
        )
        parts = [part async for part in chat.generate(request, at_once)]
        text = "".join(part for part in parts if isinstance(part, str)).strip()
        calls = tuple(part for part in parts if isinstance(part, ToolCall))
        history.append(Message("assistant", text, calls))
        return history[-1]

    for turn in case.turns:
        if history and history[-1].calls:
            waiting = Message("tool", "No result yet.", pending=True)
            history += [replace(waiting, call_id=call.call_id) for call in history[-1].calls]
        reply = await answer(Message("user", turn))
    called = " ".join(call.name + call.arguments for call in reply.calls)
    if case.call:
        right_tool = [call.name for call in reply.calls] == [case.call]
        if not (right_tool and re.search(case.arguments, reply.calls[0].arguments, re.I)):
            return False, called or reply.text
        reply = await answer(Message("tool", case.result, call_id=reply.calls[0].call_id))
    return not reply.calls and _acceptable(reply.text, case), f"{called} {reply.text}".strip()


def _acceptable(text: str, case: Case) -> bool:
    words = re.findall(r"\w+", text.lower())
    faults = (
        _OUT_OF_ROLE.search(text),
        _MARKUP.search(text),
        len(text.split()) > _MOST_WORDS,
        words == re.findall(r"\w+", case.turns[-1].lower()),
        case.unwanted and re.search(case.unwanted, text, re.I),
    )
    return bool(re.search(case.want, text, re.I)) and not any(faults)
