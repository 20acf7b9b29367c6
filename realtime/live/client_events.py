"""The events that a Live client can send. Fields that are not listed are ignored."""

from typing import Annotated, Any, Literal

from pydantic import Field

from antiphon.realtime.calls.agent import Name
from antiphon.realtime.errors import WireError
from antiphon.realtime.openai.client_events import ClientEvent, WireItem
from antiphon.realtime.openai.errors import validated

# The API allows 500 tokens. This leaves room for any tokenizer's idea of that.
_LONGEST_CONTEXT = 8_000


class Start(ClientEvent):
    session: dict[str, Any]


class Update(ClientEvent):
    session: dict[str, Any]


class AppendAudio(ClientEvent):
    audio: str


class AppendContext(ClientEvent):
    type: Literal[
        "session.instructions.append", "session.thinking.append", "session.commentary.append"
    ]
    content: Annotated[str, Field(min_length=1, max_length=_LONGEST_CONTEXT)]
    delegation_id: Name | None = None


class CreateItem(ClientEvent):
    item: WireItem


_EVENTS: dict[str, type[ClientEvent]] = {
    "session.start": Start,
    "session.update": Update,
    "session.close": ClientEvent,
    "session.input_audio.append": AppendAudio,
    "session.input_audio.mute": ClientEvent,
    "session.input_audio.unmute": ClientEvent,
    "session.instructions.append": AppendContext,
    "session.thinking.append": AppendContext,
    "session.commentary.append": AppendContext,
    "response.item.create": CreateItem,
    "response.create": ClientEvent,
}
_NOT_SERVED = ("session.output_audio.fixture.", "decision.", "transport.")


def parse_event(fields: dict[str, Any]) -> ClientEvent:
    name = fields.get("type")
    if not isinstance(name, str):
        raise WireError("bad_event", "the event has no type", "type")
    if name.startswith(_NOT_SERVED):
        raise WireError("unsupported_event", f"this server does not serve {name[:80]!r}", "type")
    if name not in _EVENTS:
        raise WireError("unknown_event", f"unknown event type {name[:80]!r}", "type")
    return validated(_EVENTS[name], fields)
