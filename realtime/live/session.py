"""A Live session object, and the Realtime session fields that do the same."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from antiphon.realtime.live.client_events import validated
from antiphon.realtime.live.delegations import DELEGATE_TOOL
from antiphon.realtime.openai.client_events import Name, Text
from antiphon.realtime.openai.errors import WireError
from antiphon.realtime.openai.session.spec import FunctionTool
from antiphon.realtime.openai.session.state import SessionState

_CAN_CHANGE = {"delegation", "triggers"}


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
    type: Name
    text: Text


class _Message(BaseModel):
    role: Literal["developer", "system", "user", "assistant"]
    content: list[_Part] = Field(max_length=64, fail_fast=True)


class _NamedFunction(BaseModel):
    type: Literal["function"]
    name: Name


class _Responses(BaseModel):
    model: Name = "antiphon"
    instructions: Text | None = None
    tools: list[FunctionTool] | None = Field(None, max_length=128, fail_fast=True)
    tool_choice: Literal["auto", "none", "required"] | _NamedFunction | None = None
    max_output_tokens: Annotated[int, Field(ge=1, le=1_000_000)] | None = None


class _Delegation(BaseModel):
    type: Literal["client", "responses"] = "client"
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
        """Only the settings of a Responses delegation can change. Those left out are kept."""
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
        delegation = _Delegation(type=self.delegation.type, responses=responses)
        return self.model_copy(update={"delegation": delegation})

    def shown(self) -> dict[str, Any]:
        fields = self.model_dump(exclude_none=True)
        if self.delegation.type == "client":
            del fields["delegation"]["responses"]
        return fields

    def realtime_fields(self, state: SessionState) -> dict[str, Any]:
        """One model both talks and calls the tools, so it gets both sets of instructions."""
        audio_format = self.audio.format.model_dump()
        fields: dict[str, Any] = {
            "instructions": self.instructions or state.defaults.instructions,
            "turn_detection": {"eagerness": self.speech_eagerness},
            "audio": {
                "input": {"format": audio_format},
                "output": {"format": audio_format, **self.audio.output.model_dump()},
            },
        }
        if self.delegation.type == "client":
            return fields | {"tools": [DELEGATE_TOOL] if state.supports_tools else []}
        responses = self.delegation.responses.model_dump(exclude={"model"})
        prompts = filter(None, (fields["instructions"], responses["instructions"]))
        return fields | responses | {"instructions": "\n\n".join(prompts)}


def _without_nulls(fields: dict[str, Any], depth: int) -> dict[str, Any]:
    """Clients send null for "unset". Deeper down, in a tool's schema, it is a value."""
    return {
        name: _without_nulls(value, depth - 1) if depth > 1 and isinstance(value, dict) else value
        for name, value in fields.items()
        if value is not None
    }
