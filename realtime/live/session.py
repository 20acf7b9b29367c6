"""A Live session object, and the agent that it describes."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from antiphon.realtime.calls.agent import AgentSpec, FunctionTool, Name, Text
from antiphon.realtime.errors import WireError
from antiphon.realtime.live.delegations import DELEGATE_TOOL
from antiphon.realtime.openai.client_events import MAY_BE_TEXT
from antiphon.realtime.openai.errors import validated
from antiphon.realtime.openai.session.misspellings import ignored_fields
from antiphon.realtime.openai.session.state import SessionState
from antiphon.realtime.settings import ServerSettings

_CAN_CHANGE = {"delegation", "triggers"}
_ACKNOWLEDGEMENT = "One moment."
_LONGEST_DELAY_MS = 60_000
_DELEGATION_TIMEOUT_S = 120
"""Pipecat gives its back ends this long."""
_IGNORED_IN_RESPONSES = (
    "reasoning text service_tier include_input_audio parallel_tool_calls max_output_tokens".split()
)
_IGNORED = ["store", "client", *(f"delegation.responses.{name}" for name in _IGNORED_IN_RESPONSES)]


class _Format(BaseModel):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: Literal[8_000, 16_000, 24_000] = 24_000

    @model_validator(mode="after")
    def _g711_has_one_rate(self) -> Self:
        if self.type != "audio/pcm":
            self.rate = 8_000
        return self


class _CustomVoice(BaseModel):
    id: Name


class _Output(BaseModel):
    voice: Name | _CustomVoice | None = None


class _Audio(BaseModel):
    format: _Format = _Format()
    output: _Output = _Output()


class _Part(BaseModel):
    type: Name | None = None
    text: Text


class _Message(BaseModel):
    role: Literal["developer", "system", "user", "assistant"]
    content: Annotated[list[_Part], MAY_BE_TEXT] = Field(max_length=64, fail_fast=True)


class _NamedFunction(BaseModel):
    type: Literal["function"]
    name: Name


class _AllowedTools(BaseModel):
    type: Literal["allowed_tools"]
    mode: Literal["auto", "required"] = "auto"
    tools: list[_NamedFunction] = Field(max_length=128, fail_fast=True)


class _Responses(BaseModel):
    model: Name = "antiphon"
    instructions: Text | None = None
    tools: list[FunctionTool] | None = Field(None, max_length=128, fail_fast=True)
    tool_choice: Literal["auto", "none", "required"] | _NamedFunction | _AllowedTools | None = None
    max_output_tokens: Annotated[int, Field(ge=1, le=1_000_000)] | None = None

    def allowed_tools(self) -> list[FunctionTool]:
        match self.tool_choice:
            case "none":
                named = []
            case _NamedFunction():
                named = [self.tool_choice]
            case _AllowedTools():
                named = self.tool_choice.tools
            case _:
                return self.tools or []
        return [tool for tool in self.tools or () if any(tool.name == each.name for each in named)]

    @property
    def must_call(self) -> bool:
        """Whether a delegation that the client starts has to begin with a tool call."""
        choice = self.tool_choice
        mode = choice.mode if isinstance(choice, _AllowedTools) else choice
        return mode == "required" or isinstance(mode, _NamedFunction)


class _Delegation(BaseModel):
    type: Literal["client", "responses"] = "client"
    acknowledgement_delay_ms: Annotated[int, Field(ge=0)] | None = None
    responses: _Responses = _Responses()


class LiveSession(BaseModel):
    model: Name = "antiphon"
    instructions: Text | None = None
    input: list[_Message] = Field([], max_length=128, fail_fast=True)
    audio: _Audio = _Audio()
    speech_eagerness: Literal["low", "medium", "high"] | None = None
    delegation: _Delegation = _Delegation()

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> Self:
        if fields.get("triggers"):
            raise WireError("bad_event", "this server does not serve triggers", "session.triggers")
        return validated(cls, _without_nulls(fields, depth=2), "session")

    def updated(self, patch: dict[str, Any]) -> Self:
        """Only the settings of the delegation can change. Those left out are kept."""
        if fixed := next((name for name in patch if name not in _CAN_CHANGE), None):
            param = f"session.{fixed[:60]}"
            raise WireError("immutable_field_update", f"{param} is fixed at the start", param)
        wanted = self.parse(patch).delegation
        if "type" in wanted.model_fields_set and wanted.type != self.delegation.type:
            param = "session.delegation.type"
            raise WireError("immutable_field_update", f"{param} is fixed at the start", param)
        changes = {
            name: getattr(wanted.responses, name) for name in wanted.responses.model_fields_set
        }
        responses = self.delegation.responses.model_copy(update=changes)
        delay = wanted.model_dump(include={"acknowledgement_delay_ms"}, exclude_none=True)
        delegation = self.delegation.model_copy(update={"responses": responses, **delay})
        return self.model_copy(update={"delegation": delegation})

    def shown(self) -> dict[str, Any]:
        fields = self.model_dump(exclude_none=True)
        if self.delegation.type == "client":
            del fields["delegation"]["responses"]
        return fields

    async def apply_to(
        self,
        state: SessionState,
        settings: ServerSettings,
        can_delegate: bool,
        appended: Sequence[str] = (),
    ) -> None:
        if state.served is None:
            await state.adopt(self.agent(settings, can_delegate, appended))
            return
        # A served agent has tools of its own, and changes only in what the client has given.
        own = settings.model_copy(update={"instructions": state.served.settings["instructions"]})
        given = {"instructions", "tools", "voice"}
        given |= {"turn_detection"} if self.speech_eagerness else set()
        agent = self.agent(own, False, appended)
        await state.update(agent.model_dump(mode="json", include=given, exclude_unset=True))

    def agent(
        self, settings: ServerSettings, can_delegate: bool, appended: Sequence[str] = ()
    ) -> AgentSpec:
        """One model both talks and calls the tools, so it gets both sets of instructions."""
        prompts = [self.instructions or settings.instructions]
        tools = [DELEGATE_TOOL] if can_delegate else []
        if self.delegation.type == "responses":
            # The back end's `tool_choice` and token limit must not bind the talk, as in a greeting.
            prompts.append(self.delegation.responses.instructions or "")
            tools = self.delegation.responses.allowed_tools()
        delay_ms = self.delegation.acknowledgement_delay_ms
        usual_timeout_s = ServerSettings.model_fields["tool_timeout_s"].default
        own_timeout = settings.tool_timeout_s != usual_timeout_s
        voice = self.audio.output.voice
        fields = {
            "instructions": "\n\n".join(filter(None, (*prompts, *appended))),
            "tools": tools,
            "voice": voice.id if isinstance(voice, _CustomVoice) else voice,
            "turn_detection": {"type": "semantic_vad", "eagerness": self.speech_eagerness},
            "holding_phrase": settings.holding_phrase or _ACKNOWLEDGEMENT,
            "holding_after_ms": delay_ms and min(delay_ms, _LONGEST_DELAY_MS),
            "tool_timeout_s": None if own_timeout else _DELEGATION_TIMEOUT_S,
        }
        return validated(AgentSpec, _without_nulls(fields, depth=2), "session")


def ignored_in(fields: dict[str, Any]) -> list[str]:
    """A warning for each field of a client's session object that does nothing here."""
    return ignored_fields(fields, _IGNORED)


def _without_nulls(fields: dict[str, Any], depth: int) -> dict[str, Any]:
    """Clients send null for "unset". Deeper down, in a tool's schema, it is a value."""
    return {
        name: _without_nulls(value, depth - 1) if depth > 1 and isinstance(value, dict) else value
        for name, value in fields.items()
        if value is not None
    }
