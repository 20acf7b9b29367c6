"""Reads the server-sent events of a streamed chat completion."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import Tool, ToolCall, Usage
from antiphon.engine.llm.reasoning import ReasoningFilter
from antiphon.engine.llm.remote.refusal import Refusal, reason_in
from antiphon.engine.llm.tool_markup import ToolMarkup, new_call_id


@dataclass
class _CallInPieces:
    index: int | None
    id: str | None
    name: str = ""
    arguments: str = ""
    extra_content: Any = None


class ChatStream:
    """Owns what has arrived of one completion."""

    def __init__(self, tools: Sequence[Tool], reasoning: ReasoningFilter) -> None:
        self._markup = ToolMarkup(tools)
        self._reasoning = reasoning
        self._calls: list[_CallInPieces] = []
        self._ended = False
        self.usage = Usage()
        self.saw_reasoning_field = False
        self.extra_content: dict[str, Any] = {}
        """By call id, what the endpoint wants back with that call, such as Gemini's signature."""

    def read(self, line: str) -> str:
        """The text to speak that this line adds."""
        if not line.startswith("data:"):
            return ""
        if line[5:].strip() == "[DONE]":
            self._ended = True
            return ""
        try:
            text = self._take(json.loads(line[5:]))
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            raise Refusal("the endpoint sent something that is no chat completion") from error
        return self._markup.push(self._reasoning.push(text))

    def finish(self) -> list[str | ToolCall]:
        """Text that was held back, and then the calls."""
        if not self._ended:
            raise Refusal("the endpoint's stream ended before the reply did")
        parts = [self._markup.push(self._reasoning.finish()), *self._markup.finish()]
        text = [part for part in parts if part and isinstance(part, str)]
        if self.usage.hit_limit:
            return [*text]
        # A call in the text stands only if the endpoint did not report it as a call too.
        calls = [self._whole(call) for call in self._calls if call.name]
        return [*text, *(calls or [part for part in parts if isinstance(part, ToolCall)])]

    def _take(self, chunk: dict[str, Any]) -> str:
        if chunk.get("error"):
            raise Refusal("the endpoint reported an error in mid-reply", reason=reason_in(chunk))
        if usage := chunk.get("usage"):
            self.usage = replace(
                self.usage,
                input_tokens=int(usage.get("prompt_tokens") or 0),
                output_tokens=int(usage.get("completion_tokens") or 0),
                cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
            )
        choice = (chunk.get("choices") or [{}])[0]
        if reason := choice.get("finish_reason"):
            self._ended = True
            self.usage = replace(self.usage, hit_limit=reason == "length")
        delta = choice.get("delta") or {}
        self.saw_reasoning_field |= bool(delta.get("reasoning") or delta.get("reasoning_content"))
        for piece in delta.get("tool_calls") or ():
            self._add(piece)
        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, list):
            return "".join(part["text"] for part in content if part.get("type", "text") == "text")
        return str(content)

    def _add(self, piece: dict[str, Any]) -> None:
        """A new id or index starts a call, and a piece with neither goes on with the last."""
        index = piece.get("index")
        call_id = piece.get("id") or None
        function = piece.get("function") or {}
        fitting = [
            call
            for call in self._calls
            if index in (None, call.index) and call_id in (None, call.id)
        ]
        # With no ids at all, only a name after whole arguments shows that another call begins.
        if not fitting or (function.get("name") and _is_json(fitting[-1].arguments)):
            self._calls.append(_CallInPieces(index, call_id))
            fitting = self._calls
        call = fitting[-1]
        call.name = call.name or function.get("name") or ""
        arguments = function.get("arguments") or ""
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
        call.extra_content = piece.get("extra_content") or call.extra_content

    def _whole(self, pieces: _CallInPieces) -> ToolCall:
        if not _is_json(pieces.arguments or "{}"):
            raise StageError("the model wrote a tool call whose arguments are not JSON")
        # Some servers number their calls anew in each reply, so the ids are made here.
        call = ToolCall(new_call_id(), pieces.name, pieces.arguments or "{}")
        if pieces.extra_content:
            self.extra_content[call.call_id] = pieces.extra_content
        return call


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
