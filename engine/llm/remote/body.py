"""The body of a chat request, and how it is changed for an endpoint that refuses it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from antiphon.engine.llm import history
from antiphon.engine.llm.base import ChatRequest, Message
from antiphon.engine.llm.remote.refusal import Refusal

_GO_ON = "Go on from exactly where you stopped. Repeat nothing."
_REASONING_SWITCHES = ("chat_template_kwargs", "reasoning_effort")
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
_UNSUPPORTED = re.compile(r"support|unrecognized|unknown|extra|not (permitted|allowed)", re.I)


@dataclass(frozen=True)
class Habits:
    """What an endpoint has been found to refuse."""

    refused: frozenset[str] = frozenset()
    takes_system: bool = True


def request_body(
    request: ChatRequest, habits: Habits, extra_content: Mapping[str, Any]
) -> dict[str, Any]:
    """`extra_content` is what came with earlier calls, by their short ids."""
    if request.opening:
        resuming = (Message("assistant", request.opening), Message("user", _GO_ON))
        request = replace(request, messages=request.messages + resuming)
    request = history.shaped(request)
    if not habits.takes_system:
        request = history.without_system_role(request)
    messages = history.entries(request)
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        if call["id"] in extra_content:
            call["extra_content"] = extra_content[call["id"]]
    # OpenAI's newer models want the new name, and Ollama reads only the old one.
    limit = "max_completion_tokens" if "max_tokens" in habits.refused else "max_tokens"
    effort = request.reasoning_effort or "none"
    body = {
        "messages": messages,
        "stream": True,
        "stream_options": {"include_usage": True},
        "temperature": request.temperature,
        limit: request.max_tokens,
        "reasoning_effort": effort,
        "chat_template_kwargs": {"enable_thinking": effort != "none"},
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
    """Habits that might get past this refusal, if there are any left to try."""
    if habits.takes_system and _NO_SYSTEM_ROLE.search(refusal.reason):
        return replace(habits, takes_system=False)
    if refusal.status not in (400, 422) or refusal.is_overflow:
        return None
    names = [name for name in _OPTIONAL if name in body and name in refusal.reason][:1]
    # An endpoint that will not say what it dislikes most likely means the newest fields.
    names = names or [name for name in _REASONING_SWITCHES if name in body]
    refused = {_habit_name(name, body[name]) for name in names}
    return replace(habits, refused=habits.refused | refused) if refused else None


def holds_for_all(refusal: Refusal) -> bool:
    """False if only this session's own value may be at fault, such as too high a token limit."""
    values = ("temperature", "max_tokens", "max_completion_tokens")
    return not any(name in refusal.reason for name in values) or bool(
        _UNSUPPORTED.search(refusal.reason)
    )


def _habit_name(name: str, value: Any) -> str:
    """A model that refuses one value of these fields may take another."""
    return f"{name}={value}" if name in ("reasoning_effort", "tool_choice") else name
