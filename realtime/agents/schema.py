"""The keys of an agent's file. docs/agents.md describes them."""

import os
import re
from typing import Annotated, Any, Self

import httpx
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, model_validator

from antiphon.realtime.calls.agent import AgentSpec, Name, Phrase, Text, TurnDetection, TurnTaking
from antiphon.realtime.calls.telephone import TRANSFER_APOLOGY
from antiphon.realtime.phone.destinations import Target

_VARIABLE = re.compile(r"\$\{(\w+)\}")
VOICE_AND_TURNS = tuple(
    name
    for name in AgentSpec.model_fields
    if name not in ("instructions", "tools", "ref_text", "input_audio_transcription")
)
"""The keys that mean what they do in a session."""


def variables_in(text: str) -> list[str]:
    return _VARIABLE.findall(text)


def _expanded(text: object) -> object:
    if not isinstance(text, str):
        return text
    for name in variables_in(text):
        if not os.environ.get(name):
            raise ValueError(f"the environment variable {name} is not set; export it first")
    return _VARIABLE.sub(lambda variable: os.environ[variable[1]].strip(), text)


def _address(url: SecretStr) -> SecretStr:
    try:
        parsed = httpx.URL(url.get_secret_value())
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise ValueError("give an address that starts with http:// or https://")
    return url


def _header(value: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value.get_secret_value()):
        raise ValueError("a header is one line of plain ASCII, with no space at either end")
    return value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Private = Annotated[SecretStr, BeforeValidator(_expanded)]
"""Text in which ${NAME} stands for an environment variable. It is never shown."""
Address = Annotated[Private, AfterValidator(_address)]
Identifier = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Headers = dict[Identifier, Annotated[Private, AfterValidator(_header)]]
Several = Annotated[tuple[Name, ...], BeforeValidator(_listed)]
Seconds = Annotated[float, Field(gt=0, le=3600)]


def revealed(values: dict[str, SecretStr]) -> dict[str, str]:
    return {name: value.get_secret_value() for name, value in values.items()}


class SecretTable(BaseModel, extra="forbid"):
    argument: Identifier
    ask: Phrase
    digits: int | None = Field(None, ge=1, le=64)


class ToolTable(BaseModel, extra="forbid"):
    name: Identifier
    description: Text | None = None
    url: Address | None = None
    python: Annotated[str, Field(pattern=r"^.+:\w+$")] | None = None
    parameters: dict[str, Any] | None = None
    confirm: bool = False
    timeout_s: Seconds | None = None
    headers: Headers = {}
    secret: SecretTable | None = None

    @model_validator(mode="after")
    def _runs_one_way(self) -> Self:
        if (self.url is None) == (self.python is None):
            raise ValueError('give either url = "https://..." or python = "module:function"')
        if self.python and (self.parameters is not None or self.headers):
            raise ValueError("parameters and headers are for a url; a function has its signature")
        if self.url and not self.description:
            raise ValueError("add a description, by which the model knows when to call it")
        return self


class McpTable(BaseModel, extra="forbid"):
    command: Annotated[tuple[Private, ...], Field(min_length=1)] | None = None
    env: dict[str, Private] = {}
    url: Address | None = None
    headers: Headers = {}
    tools: Several | None = None
    confirm: dict[str, bool] = {}
    timeout_s: Seconds | None = None

    @model_validator(mode="after")
    def _runs_one_way(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError('give either command = ["program", "argument"] or url = "https://..."')
        if (self.url and self.env) or (self.command and self.headers):
            raise ValueError("env goes with a command, and headers with a url")
        return self


class ThinkerTable(BaseModel, extra="forbid"):
    url: Address
    model: Name
    api_key: Annotated[Private, AfterValidator(_header)] | None = None
    description: Text = "Work out the answer to a hard question, or give advice or a plan."
    reasoning_effort: Name | None = None
    timeout_s: Seconds = 60


class HandOffTable(BaseModel, extra="forbid"):
    to: Name
    description: Phrase


class TransferTable(BaseModel, extra="forbid"):
    to: Target
    name: Identifier = "a_person"
    description: Phrase = "Transfer the call to a person, when the caller asks for one."
    say: Phrase = "I'll put you through."
    apology: Phrase = TRANSFER_APOLOGY


class _TurnDetection(TurnDetection, extra="forbid"):
    """A client's unknown keys are passed over, but in a file they are mistakes."""


class AgentTable(AgentSpec, extra="forbid"):
    name: Name | None = None
    greeting: Phrase | None = None
    goodbye: Phrase | None = None
    voicemail: Phrase | None = None
    press_keys: bool = False
    language: Several = ()
    numbers: Several = ()
    locked: bool = False
    knowledge: Several = ()
    on_call_end: Address | None = None
    turn_detection: _TurnDetection | None = None
    tool: tuple[ToolTable, ...] = ()
    mcp: tuple[McpTable, ...] = ()
    thinker: ThinkerTable | None = None
    handoff: tuple[HandOffTable, ...] = ()
    transfer: tuple[TransferTable, ...] = ()

    def session_settings(self) -> dict[str, Any]:
        return self.model_dump(include={*VOICE_AND_TURNS}, exclude_unset=True)


NOT_KEYS = {*AgentSpec.model_fields} - {*VOICE_AND_TURNS, "instructions"}
"""Fields that `AgentTable` inherits, and that a file gives in other ways."""
TABLES: dict[str, type[BaseModel]] = {
    "tool": ToolTable,
    "secret": SecretTable,
    "mcp": McpTable,
    "thinker": ThinkerTable,
    "handoff": HandOffTable,
    "transfer": TransferTable,
    "turn_detection": TurnDetection,
    "turn_taking": TurnTaking,
}
