"""Separates tool calls from speech in an embedded model's output."""

import json
import re
import secrets
from collections.abc import Collection

from antiphon.engine.llm.base import ToolCall

# How Hermes and Qwen, Mistral, Granite and Llama open a call. Llama may also use bare JSON.
_OPENERS = ("<tool_call>", "[TOOL_CALLS]", "<|tool_call|>", "<|python_tag|>", '{"', "{\n")


def new_call_id() -> str:
    return f"call_{secrets.token_hex(10)}"


class ToolMarkup:
    """Passes text on until a call opens, and keeps everything after that."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._held = ""
        self._in_call = False

    def push(self, delta: str) -> str:
        if not self._names:
            return delta
        self._held += delta
        if self._in_call:
            return ""
        for index in range(len(self._held)):
            rest = self._held[index:]
            self._in_call = rest.startswith(_OPENERS)
            if self._in_call or any(opener.startswith(rest) for opener in _OPENERS):
                speech, self._held = self._held[:index], rest
                return speech
        speech, self._held = self._held, ""
        return speech

    def finish(self) -> list[str | ToolCall]:
        """The calls, or text that only looked like the start of one. Broken calls are dropped."""
        if not self._in_call:
            return [self._held] if self._held else []
        calls: list[str | ToolCall] = []
        end = 0
        for brace in re.finditer("{", self._held):
            if brace.start() < end:
                continue
            try:
                call, end = json.JSONDecoder().raw_decode(self._held, brace.start())
            except ValueError:
                continue
            arguments = call.get("arguments", call.get("parameters", {}))
            if str(call.get("name")) in self._names and isinstance(arguments, dict):
                calls.append(ToolCall(new_call_id(), call["name"], json.dumps(arguments)))
        return calls
