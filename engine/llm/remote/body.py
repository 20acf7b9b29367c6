"""The body of a chat request, and how it is changed for an endpoint that refuses it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from antiphon.engine.llm import history
from antiphon.engine.llm.base import ChatRequest, Message
from antiphon.engine.llm.remote.refusal import Refusal
from antiphon.engine.llm.remote.stream import Signature

_GO_ON = "Go on from exactly where you stopped. Repeat nothing."
_REASONING_SWITCHES = ("chat_template_kwargs", "reasoning_effort")
_LEAST_EFFORTS = ("none", "minimal", "low")
"""A model that refuses one of these gets the next. With no effort named, it reasons at length."""
_ABOUT_REASONING = re.compile(r"reasoning|thinking", re.I)
_OPTIONAL = (
    *_REASONING_SWITCHES,
    "stream_options",
    "temperature",
    "max_tokens",
    "max_completion_tokens",
    "tool_choice",
)
_NO_SYSTEM_ROLE = re.compile(
    r"(system role|developer instruction).{0,20}not|not support.{0,10}'system'", re.I
)
_UNSUPPORTED = re.compile(
    r"support|deprecated|unrecognized|unknown|extra|not (permitted|allowed)|only .{0,30}allowed",
    re.I,
)


@dataclass(frozen=True)
class Habits:
    """What an endpoint has been found to refuse."""

    refused: frozenset[str] = frozenset()
    takes_system: bool = True


def request_body(
    request: ChatRequest, habits: Habits, signatures: Mapping[str, Signature]
) -> dict[str, Any]:
    """Builds the JSON body. `signatures` are to be sent back with past tool calls, by short id."""
    if request.opening:
        resuming = (Message("assistant", request.opening), Message("user", _GO_ON))
        request = replace(request, messages=request.messages + resuming)
    request = history.shaped(request)
    if not habits.takes_system:
        request = history.without_system_role(request)
    messages = history.entries(request)
    for message in messages:
        for call in message.get("tool_calls", ()):
            signature = signatures.get(call["id"], Signature())
            if signature.extra_content:
                call["extra_content"] = signature.extra_content
            if signature.reasoning_details:
                message["reasoning_details"] = signature.reasoning_details
    # OpenAI's newer models want the new name, and Ollama reads only the old one.
    limit = "max_completion_tokens" if "max_tokens" in habits.refused else "max_tokens"
    wanted = request.reasoning_effort or "none"
    efforts = (
        _LEAST_EFFORTS[_LEAST_EFFORTS.index(wanted) :] if wanted in _LEAST_EFFORTS else (wanted,)
    )
    taken = (each for each in efforts if f"reasoning_effort={each}" not in habits.refused)
    body = {
        "messages": messages,
        "stream": True,
        "stream_options": {"include_usage": True},
        "temperature": request.temperature,
        limit: request.max_tokens,
        "reasoning_effort": next(taken, None),
        "chat_template_kwargs": {"enable_thinking": wanted not in ("none", "minimal")},
    }
    # Ollama ignores tool_choice and llama.cpp its named form, so only allowed tools are sent.
    if request.allowed_tools:
        body["tools"] = [tool.schema() for tool in request.allowed_tools]
        body["tool_choice"] = "required" if request.must_call else "auto"
    return {
        name: value
        for name, value in body.items()
        if value is not None and _habit_name(name, value) not in habits.refused
    }


def adapted(habits: Habits, body: Mapping[str, Any], refusal: Refusal) -> Habits | None:
    """Changes the habits so that a second try may get past this refusal. None if nothing can."""
    if habits.takes_system and _NO_SYSTEM_ROLE.search(refusal.reason):
        return replace(habits, takes_system=False)
    if refusal.status not in (400, 422) or refusal.is_overflow:
        return None
    if name := _named_field(body, refusal):
        return replace(habits, refused=habits.refused | {_habit_name(name, body[name])})
    # The refusal names no field. The reasoning fields are the least widely known, so they go.
    refused = {_habit_name(name, body[name]) for name in _REASONING_SWITCHES if name in body}
    every_effort = {f"reasoning_effort={effort}" for effort in _LEAST_EFFORTS}
    return replace(habits, refused=habits.refused | refused | every_effort) if refused else None


def is_vague(body: Mapping[str, Any], refusal: Refusal) -> bool:
    """Whether the refusal names nothing in the request, so that it may have been a stray one."""
    return not (_NO_SYSTEM_ROLE.search(refusal.reason) or _named_field(body, refusal))


def holds_for_all(refusal: Refusal) -> bool:
    """Whether other sessions would be refused too. With "max_tokens is too large", maybe not."""
    values = ("temperature", "max_tokens", "max_completion_tokens")
    return not any(name in refusal.reason for name in values) or bool(
        _UNSUPPORTED.search(refusal.reason)
    )


def _named_field(body: Mapping[str, Any], refusal: Refusal) -> str | None:
    names = [name for name in _OPTIONAL if name in refusal.reason]
    if "enable_thinking" in refusal.reason:
        names.append("chat_template_kwargs")
    # Gateways use their own words for the effort, such as "thinking level".
    if _ABOUT_REASONING.search(refusal.reason):
        names.append("reasoning_effort")
    return next((name for name in names if name in body), None)


def _habit_name(name: str, value: Any) -> str:
    """Names a field in `Habits.refused`, with its value if a model may take another value."""
    return f"{name}={value}" if name in ("reasoning_effort", "tool_choice") else name
