"""Separates tool calls from speech in a model's text."""

import ast
import json
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import regex

from antiphon.engine.llm.base import Tool, ToolCall

# How Hermes and Qwen, Mistral, Granite and Llama open a call.
_TAGS = ("<tool_call>", "<function=", "[TOOL_CALLS]", "<|tool_call|>", "<|python_tag|>")
# Llama may also write a call as bare JSON.
_OPENERS = (*_TAGS, '{"', "{\n")
_MISTRAL_NAME = re.compile(r"\[TOOL_CALLS\]([\w.-]+)(?:\[CALL_ID\]\w+)?\[ARGS\]$")
_LONGEST_MISTRAL_NAME = 160
# Other models write a call as code, such as [set_light(room="hall")]. This may precede its name.
_CODE_PREFIX = r"(?:```\w{0,12}\n|`)?(?:\[|print\()?(?:functions\.|default_api\.)?"
_LONGEST_CODE = 8_000
_MOST_TRIES = 32
"""How many places in one reply are tried as a call. Each try may read all the rest of it."""
_UNREADABLE = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError)


def new_call_id() -> str:
    return f"call_{secrets.token_hex(10)}"


class ToolMarkup:
    """Passes text on until a tool call opens, and holds everything after that."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._named = rf"(?<!\w)({'|'.join(map(re.escape, self._tools))})\("
        self._opener = regex.compile(
            "|".join([*map(re.escape, _OPENERS), rf"(?<!\w){_CODE_PREFIX}{self._named}"])
        )
        self._last_spoken = " "
        """The character before the held text. It tells whether that text starts a word."""
        self._held = ""
        self.in_call = False
        self.broken = False
        """Set by `finish` if the model began a call and none could be read."""

    def push(self, delta: str) -> str:
        if not self._tools:
            return delta
        self._held += delta
        if self.in_call:
            return ""
        text = self._last_spoken + self._held
        opener = self._opener.search(text, 1, partial=True)
        self.in_call = bool(opener and not opener.partial)
        start = opener.start() if opener else len(text)
        self._last_spoken = text[start - 1]
        self._held = text[start:]
        return text[1:start]

    def finish(self) -> list[str | ToolCall]:
        """Returns the tool calls, or the held text if it only looked like the start of one."""
        written = []
        if self.in_call:
            written = [*_json_calls(self._held), *self._xml_calls()] or [*self._code_calls()]
        if not written and not any(tag in self._held for tag in _TAGS):
            return [self._held] if self._held else []
        calls: list[str | ToolCall] = [
            ToolCall(new_call_id(), name, json.dumps(arguments))
            for name, arguments in written
            if name in self._tools and isinstance(arguments, dict) and _is_finite(arguments)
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

    def _code_calls(self) -> Iterator[tuple[str, Any]]:
        """Reads `name(key=value)`. Only literal values are taken, and nothing is run."""
        code = self._held[:_LONGEST_CODE]
        end = 0
        for named in islice(re.finditer(self._named, code), _MOST_TRIES):
            if named.start() < end:
                continue
            # A bracket may stand within a string, so each is tried in turn as the call's end.
            for bracket in islice(re.compile(r"\)").finditer(code, named.end()), _MOST_TRIES // 4):
                with suppress(*_UNREADABLE):
                    yield named[1], self._arguments(named[1], code[named.end() : bracket.start()])
                    end = bracket.end()
                    break

    def _arguments(self, name: str, code: str) -> dict[str, Any]:
        call = ast.parse(f"f({code})", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError("not one call")
        values = [_literal(each) for each in call.args]
        if len(values) == 1 and isinstance(values[0], dict):
            return values[0]
        keys = list(self._tools[name].parameters.get("properties", ()))[: len(values)]
        by_name = {str(each.arg): _literal(each.value) for each in call.keywords}
        return dict(zip(keys, values, strict=True)) | by_name

    def _typed(self, name: str, key: str, value: str) -> Any:
        """Reads an XML call's value. It has no quotes, so only the schema tells 7 from "7"."""
        with suppress(KeyError, AttributeError, *_UNREADABLE):
            if self._tools[name].parameters["properties"][key].get("type") != "string":
                return json.loads(value)
        return value


def _is_finite(arguments: dict[str, Any]) -> bool:
    """Whether the arguments are free of NaN and 1e999, which Python reads and clients do not."""
    with suppress(*_UNREADABLE):
        return bool(json.dumps(arguments, allow_nan=False))
    return False


def _literal(node: ast.expr) -> Any:
    """Reads a value that JSON can hold, written as in Python (`True`) or as in JSON (`true`)."""
    try:
        return json.loads(json.dumps(ast.literal_eval(node), allow_nan=False))
    except ValueError:
        return json.loads(ast.unparse(node).replace("'", '"'))


def _json_calls(text: str) -> Iterator[tuple[str, Any]]:
    end = 0
    for _ in range(_MOST_TRIES * 2):
        if (start := text.find("{", end)) < 0:
            return
        end = start + 1
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        if named := _MISTRAL_NAME.search(text, max(0, start - _LONGEST_MISTRAL_NAME), start):
            yield named[1], value
        elif "name" in value and value.keys() <= {"name", "arguments", "parameters", "id", "type"}:
            yield str(value["name"]), value.get("arguments", value.get("parameters", {}))
