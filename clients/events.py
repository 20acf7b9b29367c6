"""Events as they are on the wire, and the few questions that every part asks of them."""

import uuid
from typing import Any

from antiphon.clients.errors import ServerError

Event = dict[str, Any]

# Made by the client itself, and delivered among the server's events.
DISCONNECTED = "client.disconnected"
RECONNECTED = "client.reconnected"

CALLER_TRANSCRIPT = "conversation.item.input_audio_transcription.completed"


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def server_error(event: Event) -> ServerError:
    error = event.get("error") or {}
    return ServerError(error.get("message") or "the server gave no reason", error.get("code"))


def stops_playback(event: Event) -> bool:
    """Whether audio that is queued but not yet played must be dropped."""
    if event["type"] == "response.done":
        return bool(event["response"]["status"] == "cancelled")
    return event["type"] in ("input_audio_buffer.speech_started", "output_audio_buffer.cleared")


def declined_because(event: Event) -> str | None:
    """Why a turn gets no reply, if the event says so: `no_speech`, `stop` or `not_asked`."""
    if event["type"] != "response.listen":
        return None
    reason: str = event["response"]["metadata"]["reason"]
    return None if reason == "speech" else reason
