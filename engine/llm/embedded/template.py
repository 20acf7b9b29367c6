"""Turns requests into tokens with the model's own chat template."""

import json
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from antiphon.engine.errors import SetupError, StageError
from antiphon.engine.llm import history
from antiphon.engine.llm.base import ChatRequest, Message, Tool, ToolCall
from antiphon.engine.llm.tool_markup import ToolMarkup

# Two Unicode non-characters. Text is tokenized in pieces on either side of a _BREAK, so one put
# inside a caller's "<|im_end|>" keeps it from becoming the token. _HERE marks a place to cut.
_BREAK, _HERE = "\ufdd0", "\ufdd1"
_CALL_TAG = "<tool_call>"

Encode = Callable[[str], list[int]]


class ChatTemplate:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        config = json.loads((folder / "tokenizer_config.json").read_text("utf-8"))
        self._names = {name: _text_of(config.get(name)) for name in ("bos_token", "eos_token")}
        self._source = _source(folder, config)
        self._template = _compile(self._source)
        added = self._tokenizer.get_added_tokens_decoder()
        markup = [re.escape(t.content) for t in added.values() if len(t.content.strip()) > 1]
        self._markup = re.compile("|".join(markup) or "(?!)")
        self.stop_tokens = self._stop_tokens(folder)
        self.message_end = _before_any(added, self.stop_tokens)
        """Splits a prompt into parts whose tokens, joined, are exactly those of the whole."""
        self.sentence_ends = [self.encode(mark)[-1] for mark in ".?!"] + sorted(self.stop_tokens)
        # The probes below render with these two, so both start as True.
        self._writes_calls = True
        self._takes_system = True
        self._takes_system = "probe" in self._try(ChatRequest("probe", (Message("user", "Hi"),)))
        self.supports_tools = self._shows_tools()
        if not self.supports_tools and _CALL_TAG in self._source:
            # SmolLM3's template teaches this format, but leaves past calls to the message's text.
            self._writes_calls = False
            self.supports_tools = self._shows_tools()

    @property
    def tokenizer_json(self) -> str:
        return self._tokenizer.to_str()

    def encode(self, text: str) -> list[int]:
        pieces = (self._tokenizer.encode(p, add_special_tokens=False) for p in text.split(_BREAK))
        return [token for piece in pieces for token in piece.ids]

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(list(tokens), skip_special_tokens=False)

    def for_reply(self, request: ChatRequest, encode: Encode | None = None) -> list[int]:
        """The whole prompt, up to the reply's next token."""
        text = self._render(request, reply=True) + self._inert(request.opening)
        return (encode or self.encode)(text)

    def for_open_turn(self, request: ChatRequest, encode: Encode | None = None) -> list[int]:
        """The prompt up to the end of the user's words so far, which may be none."""
        text = self._render(request, reply=False, mark_user_end=True)
        return (encode or self.encode)(text.partition(_HERE)[0])

    def _shows_tools(self) -> bool:
        """Whether the template lists tools, and writes a call in a form that can be read back."""
        tool = Tool("probe", "Listed.", {"type": "object", "properties": {"x": {"type": "string"}}})
        call = ToolCall("a1b2c3d4e", tool.name, '{"x": "y"}')
        messages = (Message("user", "Call it."), Message("assistant", "", (call,)))
        text = self._try(ChatRequest("", messages, (tool,)))
        markup = ToolMarkup([tool])
        markup.push(text.rpartition("Call it.")[2])
        parsed = [part.arguments for part in markup.finish() if isinstance(part, ToolCall)]
        return tool.description in text and parsed == [call.arguments]

    def _try(self, request: ChatRequest) -> str:
        try:
            return self._render(request, reply=False)
        except StageError:
            return ""

    def _render(self, request: ChatRequest, reply: bool, mark_user_end: bool = False) -> str:
        if not self._takes_system:
            request = history.without_system_role(request)
        messages = self._inert(history.entries(request, _parsed))
        for message in () if self._writes_calls else messages:
            calls = (
                json.dumps(each["function"], ensure_ascii=False)
                for each in message.pop("tool_calls", ())
            )
            written = (f"{_CALL_TAG}\n{call}\n</tool_call>" for call in calls)
            message["content"] = "\n".join(filter(None, [message["content"], *written]))
        if mark_user_end:
            if not messages or messages[-1]["role"] != "user":
                messages.append({"role": "user", "content": ""})
            messages[-1]["content"] += _HERE
        tools = [self._inert(tool.schema()) for tool in request.allowed_tools]
        try:
            return str(
                self._template.render(
                    messages=messages or [{"role": "user", "content": ""}],
                    tools=tools or None,
                    add_generation_prompt=reply,
                    enable_thinking=False,
                    **self._names,
                )
            )
        except (TemplateError, TypeError) as error:
            raise StageError(f"the model's chat template refused the history: {error}") from error

    def _inert(self, value: Any) -> Any:
        """Breaks up any control token, such as "<|im_end|>", that a string in `value` spells."""
        if isinstance(value, str):
            plain = value.replace(_HERE, "").encode(errors="replace").decode()
            return self._markup.sub(lambda found: _BREAK.join(found[0]), plain)
        if isinstance(value, dict):
            return {self._inert(key): self._inert(item) for key, item in value.items()}
        return [self._inert(item) for item in value] if isinstance(value, list) else value

    def _stop_tokens(self, folder: Path) -> frozenset[int]:
        stops = {self._tokenizer.token_to_id(self._names["eos_token"])}
        if (path := folder / "generation_config.json").exists():
            listed = json.loads(path.read_text("utf-8")).get("eos_token_id")
            stops.update(listed if isinstance(listed, list) else [listed])
        return frozenset(token for token in stops if token is not None)


def _before_any(added: dict[int, Any], tokens: frozenset[int]) -> re.Pattern[str]:
    """Matches just before each of `tokens` at which the tokenizer itself always cuts the text."""
    marks = [
        re.escape(token.content)
        for number, token in added.items()
        if number in tokens
        and not (token.lstrip or token.single_word or token.normalized)
        and sum(token.content in other.content for other in added.values()) == 1
    ]
    return re.compile(f"(?={'|'.join(marks) or '(?!)'})")


def _source(folder: Path, config: dict[str, Any]) -> str:
    if (path := folder / "chat_template.jinja").exists():
        return path.read_text("utf-8")
    source = config.get("chat_template")
    if isinstance(source, list):
        source = next((entry["template"] for entry in source if entry["name"] == "default"), None)
    if not source:
        raise SetupError("the LLM has no chat template; choose an instruct or chat model")
    return str(source)


def _compile(source: str) -> Any:
    def refuse(message: str) -> NoReturn:
        raise TemplateError(message)

    def to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, **options)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = to_json
    environment.globals["raise_exception"] = refuse
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    # The generation tag only marks text for training.
    return environment.from_string(re.sub(r"{%-?\s*(end)?generation\s*-?%}", "", source))


def _text_of(token: str | dict[str, str] | None) -> str:
    return token["content"] if isinstance(token, dict) else token or ""


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments)
    except (ValueError, RecursionError):
        return {}
