"""Reads the server-sent events of a streamed chat completion."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import Tool, ToolCall, Usage
from antiphon.engine.llm.history import short_id
from antiphon.engine.llm.reasoning import ReasoningFilter
from antiphon.engine.llm.remote.refusal import Refusal, reason_in
from antiphon.engine.llm.tool_markup import ToolMarkup, new_call_id

_MOST_CHARACTERS = 2**18
"""The limit on one reply's text and tool calls together, including what is never spoken."""
_MOST_CALLS = 128
_MALFORMED = (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError)


@dataclass(frozen=True)
class Signature:
    """What an endpoint wants back with a tool call, such as Gemini's proof of its reasoning."""

    extra_content: Any = None
    reasoning_details: tuple[dict[str, Any], ...] = ()


@dataclass
class _CallInPieces:
    index: int | None
    id: str | None
    name: str = ""
    arguments: str = ""
    extra_content: Any = None


class ChatStream:
    """Passes one completion's text on as it arrives, and puts its tool calls together."""

    def __init__(self, tools: Sequence[Tool], reasoning: ReasoningFilter) -> None:
        self._markup = ToolMarkup(tools)
        self._reasoning = reasoning
        self._calls: list[_CallInPieces] = []
        self._ended = False
        self.usage = Usage()
        self._characters = 0
        self._reasoning_details: list[dict[str, Any]] = []
        self.saw_reasoning = False
        self.signatures: dict[str, Signature] = {}
        """The signature of each tool call that came with one, by the call's id."""

    def read(self, line: str) -> str:
        """The text to speak that this line adds."""
        if not line.startswith("data:"):
            return ""
        if line[5:].strip() == "[DONE]":
            self._ended = True
            return ""
        try:
            text = self._take(json.loads(line[5:]))
        except _MALFORMED as error:
            raise Refusal("the endpoint sent something that is no chat completion") from error
        self._characters += len(text)
        if self._characters > _MOST_CHARACTERS or len(self._calls) > _MOST_CALLS:
            limit = f"{_MOST_CHARACTERS} characters or {_MOST_CALLS} tool calls"
            raise StageError(f"the endpoint's reply has over {limit}")
        return self._markup.push(self._reasoning.push(text))

    def finish(self) -> list[str | ToolCall]:
        """Text that was held back, and then the calls."""
        if not self._ended:
            raise Refusal("the endpoint's stream ended before the reply did")
        parts: list[str | ToolCall] = [self._markup.push(self._reasoning.finish())]
        # A call in the text stands only if the endpoint did not report it as a call too.
        if not (self._markup.in_call and any(call.name for call in self._calls)):
            parts += self._markup.finish()
        text = [part for part in parts if part and isinstance(part, str)]
        if self.usage.hit_limit:
            return [*text]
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
                cached_tokens=int(
                    (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
                ),
            )
            details = usage.get("completion_tokens_details") or {}
            self.saw_reasoning |= bool(details.get("reasoning_tokens"))
        choice = (chunk.get("choices") or [{}])[0]
        if reason := choice.get("finish_reason"):
            self._ended = True
            self.usage = replace(self.usage, hit_limit=reason == "length")
        delta = choice.get("delta") or {}
        self.saw_reasoning |= bool(delta.get("reasoning") or delta.get("reasoning_content"))
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        for piece in delta.get("tool_calls") or ():
            self._add(piece)
        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, list):
            return "".join(part["text"] for part in content if part.get("type", "text") == "text")
        return str(content)

    def _add_detail(self, detail: dict[str, Any]) -> None:
        """OpenRouter streams a block of reasoning in pieces, and wants the whole block back."""
        self._characters += len(str(detail.get("text") or detail))
        last = self._reasoning_details[-1] if self._reasoning_details else {}
        same_block = last.get("index") == detail.get("index")
        if same_block and last.get("type") == detail.get("type") == "reasoning.text":
            text = (last.get("text") or "") + (detail.get("text") or "")
            last |= {name: value for name, value in detail.items() if value} | {"text": text}
        else:
            self._reasoning_details.append(detail)

    def _add(self, piece: dict[str, Any]) -> None:
        """Adds a piece to its tool call. A new id or index starts one, and no id means the last."""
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
        call.name = call.name or str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call.arguments += text
        self._characters += len(text)
        call.extra_content = piece.get("extra_content") or call.extra_content

    def _whole(self, pieces: _CallInPieces) -> ToolCall:
        if not _is_json(pieces.arguments or "{}"):
            raise StageError("the model wrote a tool call whose arguments are not JSON")
        # Some servers number their calls anew in each reply, so the ids are made here.
        call = ToolCall(new_call_id(), pieces.name, pieces.arguments or "{}")
        # The details belong to the whole message, so they go with its first call. They name
        # calls by the endpoint's ids, which are replaced here like the calls' own.
        details = tuple(self._reasoning_details)
        self._reasoning_details = []
        for detail in details:
            if pieces.id and detail.get("id") == pieces.id:
                detail["id"] = short_id(call.call_id)
        if pieces.extra_content or details:
            self.signatures[call.call_id] = Signature(pieces.extra_content, details)
        return call


def _is_json(text: str) -> bool:
    try:
        json.dumps(json.loads(text), allow_nan=False)
    except (ValueError, RecursionError):
        return False
    return True
