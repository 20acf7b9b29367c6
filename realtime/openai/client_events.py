"""The events that a client can send. Fields that are not listed are ignored.

Every list is `fail_fast`, or each of its bad entries would be made into an error of its own.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, field_validator

from antiphon.realtime.calls.agent import Name, Text
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.json_input import TooManyValues, read_json
from antiphon.realtime.openai.errors import validated

Milliseconds = Annotated[float, Field(ge=0, le=1e12)]
SampleRate = Annotated[int, Field(ge=8_000, le=192_000)]
MAY_BE_TEXT = BeforeValidator(lambda parts: [{"text": parts}] if isinstance(parts, str) else parts)
"""A message's content may be plain text in place of a list of parts."""


class Content(BaseModel):
    type: Literal[
        "input_text", "text", "output_text", "input_audio", "audio", "output_audio", "input_image"
    ] = "text"
    text: Text | None = None
    transcript: Text | None = None
    audio: str | None = None


class WireItem(BaseModel):
    type: Literal["message", "function_call", "function_call_output", "item_reference"] = "message"
    id: Name | None = None
    role: Literal["user", "assistant", "system", "developer"] = "user"
    content: Annotated[list[Content], MAY_BE_TEXT] = Field([], max_length=64, fail_fast=True)
    call_id: Name | None = None
    name: Name | None = None
    arguments: Text | None = None
    output: Text | None = None

    @field_validator("output", mode="before")
    @classmethod
    def _output_may_be_parts(cls, output: Any) -> Any:
        """Their text is kept. The model takes no images or files."""
        if isinstance(output, list) and all(isinstance(part, dict) for part in output):
            return "\n".join(part["text"] for part in output if isinstance(part.get("text"), str))
        return output


class ResponseFields(BaseModel, extra="allow"):
    """What else it holds overrides the session's fields of the same name."""

    metadata: dict[Name, Annotated[str, Field(max_length=512)]] | None = Field(None, max_length=16)
    conversation: Name | None = None
    input: list[WireItem] | None = Field(None, max_length=256, fail_fast=True)
    say: Text | None = None
    interruptible: bool = True


class ClientEvent(BaseModel):
    type: str


class SessionUpdate(ClientEvent):
    session: dict[str, Any]


class Append(ClientEvent):
    audio: str
    format: Name | None = None
    input_audio_format: Name | None = None
    sample_rate_hz: SampleRate | None = None


class Commit(ClientEvent):
    response_create: bool | None = None


class ItemCreate(ClientEvent):
    item: WireItem
    previous_item_id: Name | None = None
    response_create: bool | None = None


class AboutItem(ClientEvent):
    item_id: Name


class Truncate(AboutItem):
    audio_end_ms: Milliseconds


class ResponseCreate(ClientEvent):
    response: ResponseFields | None = None


class AboutResponse(ClientEvent):
    response_id: Name | None = None


class PlaybackAck(AboutResponse):
    played_ms: Milliseconds
    item_id: Name | None = None


class EventAck(ClientEvent):
    server_event_seq: int = Field(ge=0)


class Resume(ClientEvent):
    session_id: Name
    resume_token: Name
    last_received_server_event_seq: int = Field(0, ge=0)


class Close(ClientEvent):
    reason: Name | None = None
    after_playback: bool = False
    say: Text | None = None


class TextAppend(ClientEvent):
    text: Text


class TurnSignal(ClientEvent):
    event: Name


_EVENTS: dict[str, type[ClientEvent]] = {
    "session.update": SessionUpdate,
    "transcription_session.update": SessionUpdate,
    "input_audio_buffer.append": Append,
    "input_audio_buffer.commit": Commit,
    "input_audio_buffer.clear": ClientEvent,
    "conversation.item.create": ItemCreate,
    "conversation.item.retrieve": AboutItem,
    "conversation.item.delete": AboutItem,
    "conversation.item.truncate": Truncate,
    "response.create": ResponseCreate,
    "response.cancel": AboutResponse,
    "output_audio_buffer.clear": AboutResponse,
    "session.close": Close,
}
_DUPLEX_EVENTS: dict[str, type[ClientEvent]] = {
    "playback.ack": PlaybackAck,
    "session.heartbeat": ClientEvent,
    "session.event_ack": EventAck,
    "session.resume": Resume,
    "barge_in": ClientEvent,
    "input.cancel": ClientEvent,
    "input.text.append": TextAppend,
    "turn.signal": TurnSignal,
}


def read_frame(frame: str | bytes, max_bytes: int) -> dict[str, Any]:
    data = frame.encode() if isinstance(frame, str) else frame
    if len(data) > max_bytes:
        raise WireError("event_too_large", f"an event may have at most {max_bytes} bytes")
    try:
        fields = read_json(data)
    except TooManyValues as limit:
        raise WireError("event_too_large", f"an event may hold {limit}") from None
    except (ValueError, TypeError) as error:
        raise WireError("invalid_json", f"the event is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise WireError("bad_event", "an event must be a JSON object")
    return fields


def event_id_of(fields: dict[str, Any]) -> str | None:
    event_id = fields.get("event_id")
    return event_id[:256] if isinstance(event_id, str) else None


def parse_event(fields: dict[str, Any], duplex: bool) -> ClientEvent:
    name = fields.get("type")
    if not isinstance(name, str):
        raise WireError("bad_event", "the event has no type", "type")
    model = _EVENTS.get(name) or (_DUPLEX_EVENTS.get(name) if duplex else None)
    if model is None:
        hint = "; it needs a duplex session" if name in _DUPLEX_EVENTS else ""
        raise WireError("unknown_event", f"unknown event type {name[:80]!r}{hint}", "type")
    if model is Append and fields.get("video_frames"):
        message = "video frames are not supported; send audio alone"
        raise WireError("unsupported_video", message, "video_frames")
    return validated(model, fields)
