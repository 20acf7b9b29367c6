"""Separates tool calls from speech in a model's text."""

import json
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from antiphon.engine.llm.base import Tool, ToolCall

# How Hermes and Qwen, Mistral, Granite and Llama open a call.
_TAGS = ("<tool_call>", "<function=", "[TOOL_CALLS]", "<|tool_call|>", "<|python_tag|>")
# Llama may also write a call as bare JSON.
_OPENERS = (*_TAGS, '{"', "{\n")
_MISTRAL_NAME = re.compile(r"\[TOOL_CALLS\]([\w.-]+)(?:\[CALL_ID\]\w+)?\[ARGS\]$")
_LONGEST_MISTRAL_NAME = 160


def new_call_id() -> str:
    return f"call_{secrets.token_hex(10)}"


class ToolMarkup:
    """Passes text on until a call opens, and owns everything after that."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._held = ""
        self._in_call = False
        self.broken = False
        """Set by `finish` if the model began a call and none could be read."""

    def push(self, delta: str) -> str:
        if not self._tools:
            return delta
        self._held += delta
        if self._in_call:
            return ""
        start = len(self._held)
        for index in range(len(self._held)):
            self._in_call = self._held.startswith(_OPENERS, index)
            rest = self._held[index : index + 20]
            if self._in_call or any(opener.startswith(rest) for opener in _OPENERS):
                start = index
                break
        speech = self._held[:start]
        self._held = self._held[start:]
        return speech

    def finish(self) -> list[str | ToolCall]:
        """The calls, or text that only looked like the start of one."""
        written = [*_json_calls(self._held), *self._xml_calls()] if self._in_call else []
        if not written and not any(tag in self._held for tag in _TAGS):
            return [self._held] if self._held else []
        calls: list[str | ToolCall] = [
            ToolCall(new_call_id(), name, json.dumps(arguments))
            for name, arguments in written
            if name in self._tools and isinstance(arguments, dict)
        ]
        self.broken = not calls
        return calls

    def _xml_calls(self) -> Iterator[tuple[str, Any]]:
        """Qwen3.5 writes `<function=NAME><parameter=KEY>VALUE</parameter></function>`."""
        for block in self._held.split("<function=")[1:]:
            name, _, rest = block.partition(">")
            body, closed, _ = rest.partition("</function>")
            arguments = {}
            for parameter in body.split("<parameter=")[1:]:
                key, _, value = parameter.partition("</parameter>")[0].partition(">")
                arguments[key] = self._typed(name, key, value.strip("\n"))
            if closed:
                yield name, arguments

    def _typed(self, name: str, key: str, value: str) -> Any:
        """That format quotes nothing, so only the schema tells the number 7 from the string."""
        with suppress(KeyError, TypeError, AttributeError, ValueError):
            if self._tools[name].parameters["properties"][key].get("type") != "string":
                return json.loads(value)
        return value


def _json_calls(text: str) -> Iterator[tuple[str, Any]]:
    end = 0
    for brace in re.finditer("{", text):
        start = brace.start()
        if start < end:
            continue
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        if named := _MISTRAL_NAME.search(text, max(0, start - _LONGEST_MISTRAL_NAME), start):
            yield named[1], value
        elif "name" in value and value.keys() <= {"name", "arguments", "parameters", "id", "type"}:
            yield str(value["name"]), value.get("arguments", value.get("parameters", {}))
