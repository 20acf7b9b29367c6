"""The errors of the Realtime protocol: their codes, and the event that carries them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from antiphon.engine.session.commands import Cause, Refused
from antiphon.realtime.calls.peer import EndReason
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.errors import Model
from antiphon.realtime.openai.dialect import Event


class _Codes(NamedTuple):
    openai: str
    duplex: str


# Stock clients tell the harmless errors from the fatal ones by these codes.
_CODES = {
    Cause.NOTHING_TO_COMMIT: _Codes("input_audio_buffer_commit_empty", "input_audio_buffer_empty"),
    Cause.NOTHING_TO_CANCEL: _Codes("response_cancel_not_active", "response_not_active"),
    Cause.ALREADY_RESPONDING: _Codes(
        "conversation_already_has_active_response", "response_already_active"
    ),
    Cause.UNKNOWN_ITEM: _Codes("item_not_found", "item_not_found"),
    Cause.DUPLICATE_ITEM: _Codes("item_create_duplicate_item_id", "item_create_duplicate_item_id"),
    Cause.UNKNOWN_TOOL_CALL: _Codes("invalid_tool_call_id", "invalid_function_call_output"),
    Cause.INVALID: _Codes("invalid_value", "bad_event"),
}
_FIELD_CODES = {"turn_detection": "unsupported_turn_detection"} | dict.fromkeys(
    ("input_audio_format", "output_audio_format", "input_rate", "output_rate", "sample_rate_hz"),
    "unsupported_audio_format",
)


def refused(refusal: Refused, duplex: bool = False, event_type: str = "") -> WireError:
    codes = _CODES[refusal.cause]
    code = codes.duplex if duplex else codes.openai
    if refusal.cause is Cause.UNKNOWN_ITEM and event_type == "playback.ack":
        code = "playback_item_not_found"
    elif event_type == "conversation.item.retrieve" and not duplex:
        code = "item_retrieve_invalid_item_id"
    return WireError(code, str(refusal))


def error_for_end(reason: EndReason) -> WireError | None:
    """The error that explains the end of a call, unless the client knows why it ended."""
    match reason:
        case "idle_timeout":
            return WireError("session_expired", "the session was idle for too long")
        case "max_duration":
            return WireError("session_expired", "the call reached the server's maximum length")
        case "server_shutdown":
            return WireError("server_shutdown", "the server is shutting down", status=503)
        case "internal_error":
            return WireError("internal_error", "the session failed", status=500)
    return None


def validated(
    model: type[Model], fields: Any, within: str = "", spellings: Mapping[str, str] | None = None
) -> Model:
    """Raises WireError. `spellings` has the paths by which the client named the fields."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise _invalid(error, within, spellings or {}) from None


def _invalid(error: ValidationError, within: str, spellings: Mapping[str, str]) -> WireError:
    problem = error.errors(include_input=False, include_url=False)[0]
    field, *inner = (str(part)[:60] for part in problem["loc"] or ("",))
    param = ".".join(filter(None, (within, spellings.get(field, field), *inner)))
    reason = problem["msg"].removeprefix("Value error, ")[:300]
    code = _FIELD_CODES.get(field, "bad_event")
    return WireError(code, f"{param or 'event'}: {reason}", param or None)


def error_event(error: WireError, client_event_id: str | None = None) -> Event:
    return {"type": "error", "error": error.fields() | {"event_id": client_event_id}}
