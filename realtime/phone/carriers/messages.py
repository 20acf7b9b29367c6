"""What a carrier sends on its stream. Twilio's names and Telnyx's differ mostly in their case."""

from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BaseModel, Field, model_validator

from antiphon.realtime.calls.agent import Name
from antiphon.realtime.errors import WireError
from antiphon.realtime.openai.client_events import read_frame
from antiphon.realtime.openai.errors import validated
from antiphon.realtime.phone.codecs import CodecName

_LARGEST_MESSAGE = 2**19


def _named(*names: str, default: Any = None) -> Any:
    return Field(default, validation_alias=AliasChoices(*names))


class _MediaFormat(BaseModel):
    """Telnyx sends the codec of the call itself, unless it is asked for another."""

    encoding: Literal["audio/x-mulaw", "PCMU", "PCMA", "G722"] = "PCMU"
    rate: int = _named("sampleRate", "sample_rate", default=8_000)

    @model_validator(mode="after")
    def _rate_fits(self) -> Self:
        if self.rate not in ((8_000, 16_000) if self.encoding == "G722" else (8_000,)):
            raise ValueError(f"{self.encoding} does not come at {self.rate} Hz")
        return self


class Start(BaseModel):
    stream_sid: Name | None = _named("streamSid")
    """Twilio wants it back in every message. Telnyx has none here, and wants none."""
    carrier_call_id: Name | None = _named("callSid", "call_control_id")
    caller: Name | None = _named("from")
    called: Name | None = _named("to")
    parameters: dict[Name, Annotated[str, Field(max_length=1024)]] | None = _named(
        "customParameters", "custom_parameters"
    )
    media_format: _MediaFormat = _named("mediaFormat", "media_format", default=_MediaFormat())

    @property
    def codec(self) -> CodecName:
        encoding = self.media_format.encoding
        return "PCMU" if encoding == "audio/x-mulaw" else encoding


class Media(BaseModel):
    payload: str
    track: Name = "inbound"
    chunk: int
    timestamp: float = Field(ge=0, le=1e12)
    """Milliseconds from the start of the stream."""


class Mark(BaseModel):
    name: Name


class Dtmf(BaseModel):
    digit: str = Field(pattern=r"^[0-9*#A-Da-d]$")


class Stop(BaseModel):
    pass


class CarrierError(BaseModel):
    code: int | Name | None = None
    title: Name | None = None


Message = Start | Media | Mark | Dtmf | Stop | CarrierError

_MESSAGES: dict[str, type[Message]] = {
    "start": Start,
    "media": Media,
    "mark": Mark,
    "dtmf": Dtmf,
    "stop": Stop,
    "error": CarrierError,
}


def parse_message(frame: str | bytes) -> Message | None:
    """None for a kind that needs no action, such as `connected`. Raises WireError."""
    fields = read_frame(frame, _LARGEST_MESSAGE)
    name = fields.get("event")
    if not isinstance(name, str):
        raise WireError("bad_event", "the message names no event")
    if name not in _MESSAGES:
        return None
    body = fields.get("payload" if name == "error" else name)
    return validated(_MESSAGES[name], body or {}, name)
