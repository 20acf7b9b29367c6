"""Errors as the wire carries them."""

from pydantic import ValidationError

from antiphon.engine.session.commands import Cause, Refused
from antiphon.realtime.dialect import Dialect, Event

# Stock clients tell the harmless errors from the fatal ones by these: (OpenAI's, duplex).
_CODES = {
    Cause.NOTHING_TO_COMMIT: ("input_audio_buffer_commit_empty", "input_audio_buffer_empty"),
    Cause.NOTHING_TO_CANCEL: ("response_cancel_not_active", "response_not_active"),
    Cause.ALREADY_RESPONDING: (
        "conversation_already_has_active_response",
        "response_already_active",
    ),
    Cause.UNKNOWN_ITEM: ("item_not_found", "item_not_found"),
    Cause.DUPLICATE_ITEM: ("item_create_duplicate_item_id", "item_create_duplicate_item_id"),
    Cause.UNKNOWN_CALL: ("invalid_tool_call_id", "invalid_function_call_output"),
    Cause.INVALID: ("invalid_value", "bad_event"),
}


class WireError(Exception):
    def __init__(
        self, code: str, message: str, param: str | None = None, kind: str = "invalid_request_error"
    ) -> None:
        super().__init__(message)
        self.code, self.param, self.kind = code, param, kind

    @classmethod
    def refused(cls, refusal: Refused, dialect: Dialect, event_type: str = "") -> "WireError":
        code = _CODES[refusal.cause][dialect.duplex]
        if refusal.cause is Cause.UNKNOWN_ITEM and event_type == "playback.ack":
            code = "playback_item_not_found"
        elif event_type == "conversation.item.retrieve" and not dialect.duplex:
            code = "item_retrieve_invalid_item_id"
        return cls(code, str(refusal))

    @classmethod
    def invalid(cls, error: ValidationError, within: str = "") -> "WireError":
        problem = error.errors(include_input=False, include_url=False)[0]
        param = ".".join(str(part)[:60] for part in (within, *problem["loc"]) if part != "")
        reason = problem["msg"].removeprefix("Value error, ")[:300]
        codes = {
            "turn_detection": "unsupported_turn_detection",
            "_format": "unsupported_audio_format",
        }
        code = next((code for name, code in codes.items() if name in param), "bad_event")
        return cls(code, f"{param or 'event'}: {reason}", param or None)

    def event(self, client_event_id: str | None = None) -> Event:
        error = {"type": self.kind, "code": self.code, "message": str(self), "param": self.param}
        return {"type": "error", "error": error | {"event_id": client_event_id}}
