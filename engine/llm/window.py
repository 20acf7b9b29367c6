"""Chooses which part of a long conversation fits the model's context."""

import json
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import ChatRequest

Measure = Callable[[ChatRequest], int]

_LEFT_OUT = " [... part left out for length ...] "
_SHORTEST_TO_CUT = 120


def texts(request: ChatRequest) -> list[str]:
    """Every piece of the request that takes room in a prompt."""
    tools = [json.dumps(tool.schema(), ensure_ascii=False) for tool in request.tools]
    calls = [call.name + call.arguments for m in request.messages for call in m.calls]
    return [request.instructions, *tools, *(m.text for m in request.messages), *calls]


def prefix(request: ChatRequest) -> ChatRequest:
    """The instructions and tools, which stay however much history is dropped."""
    return ChatRequest(request.instructions, tools=request.tools)


def starting_at(request: ChatRequest, key: str | None) -> ChatRequest:
    """The request from the message named `key` on; all of it if there is no such message."""
    keys = [message.key for message in request.messages]
    return (
        replace(request, messages=request.messages[keys.index(key) :]) if key in keys else request
    )


def first_key_within(request: ChatRequest, budget: int, measure: Measure) -> str | None:
    """The key of the oldest user turn to keep so that the request fits. The last always stays."""
    turns = [message.key for message in request.messages if message.role == "user"]
    if not turns:
        return None
    first = bisect_left(turns, True, key=lambda key: measure(starting_at(request, key)) <= budget)
    return turns[min(first, len(turns) - 1)]


def squeezed(request: ChatRequest, budget: int, measure: Measure) -> ChatRequest:
    """Cuts the middle out of the longest messages until the request fits, and says so there."""
    while (size := measure(request)) > budget:
        longest = max((len(message.text) for message in request.messages), default=0)
        if longest > _SHORTEST_TO_CUT:
            # Measuring is slow, so every message over this length is cut in the same round.
            length = max(_SHORTEST_TO_CUT, int(longest * min(0.8, budget / size)))
            keep = (length - len(_LEFT_OUT)) // 2
            messages = tuple(
                replace(m, text=m.text[:keep] + _LEFT_OUT + m.text[-keep:])
                if len(m.text) > length
                else m
                for m in request.messages
            )
        elif len(request.messages) > 1:
            messages = request.messages[len(request.messages) // 2 :]
        else:
            raise StageError(
                f"the instructions and tools alone take {size} tokens and only {budget} fit; "
                "shorten them or raise the server's llm_context setting"
            )
        request = replace(request, messages=messages)
    return request
