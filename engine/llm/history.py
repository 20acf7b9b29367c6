"""Gives a conversation the one shape that every chat template and endpoint accepts.

A call's history has any order: the assistant may greet first or speak twice, and a client may add
system notes anywhere. The strictest templates want one system message, then the user first, then
strict alternation, and call ids of exactly nine letters and digits.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from antiphon.engine.language.words import before_the_question
from antiphon.engine.llm.base import ChatRequest, Message

GREETING_CUE = "(The call has just begun. Speak first.)"
_EARLY_CUE = "(Said before I had heard your question:)"
_GO_ON_CUE = "(Go on.)"
# Templates want an assistant's message between a tool's result and the caller's next words.
_HOLDING = "One moment."


def shaped(request: ChatRequest, for_reply: bool = True) -> ChatRequest:
    """Puts the request in that shape, by joining messages and adding cues where a turn is missing.

    A reply needs a last message to answer, so with `for_reply` a cue is added if there is none.
    """
    instructions = [request.instructions]
    messages: list[Message] = []
    asked: set[str] = set()
    for message in request.messages:
        if message.role == "system" and not messages:
            instructions.append(message.text)
            continue
        asked.update(call.call_id for call in message.calls)
        asking = messages[-1].text if messages else ""
        if "?" in message.unheard and before_the_question(asking, message.unheard):
            message = replace(message, text=f"{_EARLY_CUE} {message.text}")
        if message.role == "system":
            message = Message("user", f"(Note: {message.text})", key=message.key)
        elif message.role == "tool" and message.call_id not in asked:
            message = Message("user", f"(A tool returned: {message.text})", key=message.key)
        _append(messages, _with_short_ids(message))
    if for_reply and not messages:
        messages.append(Message("user", GREETING_CUE))
    elif for_reply and messages[-1].role == "assistant":
        messages.append(Message("user", _GO_ON_CUE))
    joined = "\n\n".join(text for text in instructions if text)
    return replace(request, instructions=joined, messages=tuple(messages))


def without_system_role(request: ChatRequest) -> ChatRequest:
    """Moves the instructions of a shaped request into its first user turn."""
    if not request.instructions:
        return request
    first, *rest = request.messages or (Message("user", ""),)
    first = replace(first, text=f"{request.instructions}\n\n{first.text}")
    return replace(request, instructions="", messages=(first, *rest))


def entries(request: ChatRequest, arguments: Callable[[str], Any] = str) -> list[dict[str, Any]]:
    """The instructions and messages in the form that chat templates and endpoints take."""
    system = [Message("system", request.instructions)] if request.instructions else []
    result = []
    for message in (*system, *request.messages):
        entry: dict[str, Any] = {"role": message.role, "content": message.text}
        if message.call_id:
            entry["tool_call_id"] = message.call_id
        for call in message.calls:
            function = {"name": call.name, "arguments": arguments(call.arguments)}
            calls = entry.setdefault("tool_calls", [])
            calls.append({"id": call.call_id, "type": "function", "function": function})
        result.append(entry)
    return result


def short_id(call_id: str) -> str:
    return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]


def _append(messages: list[Message], message: Message) -> None:
    last = messages[-1] if messages else None
    if last is None and message.role != "user":
        messages.append(Message("user", GREETING_CUE))
    elif last and last.role == "tool" and message.role == "user":
        messages.append(Message("assistant", _HOLDING))
    elif last and last.role == message.role != "tool":
        text = f"{last.text} {message.text}".strip()
        messages[-1] = replace(last, text=text, calls=last.calls + message.calls)
        return
    messages.append(message)


def _with_short_ids(message: Message) -> Message:
    if not message.calls and message.call_id is None:
        return message
    calls = tuple(replace(call, call_id=short_id(call.call_id)) for call in message.calls)
    return replace(message, calls=calls, call_id=message.call_id and short_id(message.call_id))
