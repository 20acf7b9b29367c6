"""Reads the server-sent events of a streamed chat completion."""

import json
from dataclasses import replace
from typing import Any

from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import ToolCall, Usage
from antiphon.engine.llm.tool_markup import new_call_id

_THINK, _THOUGHT = "<think>", "</think>"


class ChatStream:
    def __init__(self) -> None:
        self._calls: dict[Any, tuple[Any, str]] = {}
        self._usage = Usage()
        self._ended = False
        self._opening: str | None = ""
        """The reply's start, for as long as it may be a model's reasoning."""

    def read(self, line: str) -> str:
        """The text to speak that this line adds."""
        if not line.startswith("data:"):
            return ""
        if line[5:].strip() == "[DONE]":
            self._ended = True
            return ""
        try:
            return self._without_reasoning(self._take(json.loads(line[5:])))
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            raise StageError("the endpoint sent something that is no chat completion") from error

    def finish(self) -> list[ToolCall | Usage]:
        if not self._ended:
            raise StageError("the endpoint's stream ended before the reply did")
        # Some servers number their calls anew in each reply, so the ids are made here.
        calls = [
            ToolCall(new_call_id(), name, _checked(arguments))
            for name, arguments in self._calls.values()
            if name and not self._usage.hit_limit
        ]
        return [*calls, self._usage]

    def _take(self, chunk: dict[str, Any]) -> str:
        if chunk.get("error"):
            raise StageError("the endpoint reported an error in mid-reply")
        if usage := chunk.get("usage"):
            self._usage = replace(
                self._usage,
                input_tokens=int(usage.get("prompt_tokens") or 0),
                output_tokens=int(usage.get("completion_tokens") or 0),
                cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
            )
        choice = (chunk.get("choices") or [{}])[0]
        if reason := choice.get("finish_reason"):
            self._ended, self._usage = True, replace(self._usage, hit_limit=reason == "length")
        delta = choice.get("delta") or {}
        for call in delta.get("tool_calls") or ():
            key, piece = call.get("index", call.get("id")), call.get("function") or {}
            name, arguments = self._calls.get(key, ("", ""))
            self._calls[key] = name or piece.get("name"), arguments + (piece.get("arguments") or "")
        return str(delta.get("content") or "")

    def _without_reasoning(self, text: str) -> str:
        if self._opening is None:
            return text
        self._opening = (self._opening + text).lstrip()
        if self._opening.startswith(_THINK):
            if _THOUGHT not in self._opening:
                return ""
            self._opening = self._opening.partition(_THOUGHT)[2].lstrip()
        if _THINK.startswith(self._opening):
            return ""
        text, self._opening = self._opening, None
        return text


def _checked(arguments: str) -> str:
    try:
        json.loads(arguments or "{}")
    except ValueError as error:
        raise StageError("the model wrote a tool call whose arguments are not JSON") from error
    return arguments or "{}"
