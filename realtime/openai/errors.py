"""Errors as the wire carries them."""

from collections.abc import Mapping

from pydantic import ValidationError

from antiphon.engine.session.commands import Cause, Refused
from antiphon.realtime.openai.dialect import Dialect, Event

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
_FIELD_CODES = {"turn_detection": "unsupported_turn_detection"} | dict.fromkeys(
    ("input_audio_format", "output_audio_format", "input_rate", "output_rate", "sample_rate_hz"),
    "unsupported_audio_format",
)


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
    def shutting_down(cls) -> "WireError":
        return cls("server_shutdown", "the server is shutting down", kind="server_error")

    @classmethod
    def invalid(
        cls, error: ValidationError, within: str = "", spellings: Mapping[str, str] | None = None
    ) -> "WireError":
        """`spellings` has the paths by which the client named the fields."""
        problem = error.errors(include_input=False, include_url=False)[0]
        field, *inner = (str(part)[:60] for part in problem["loc"] or ("",))
        param = ".".join(filter(None, (within, (spellings or {}).get(field, field), *inner)))
        reason = problem["msg"].removeprefix("Value error, ")[:300]
        code = _FIELD_CODES.get(field, "bad_event")
        return cls(code, f"{param or 'event'}: {reason}", param or None)

    def event(self, client_event_id: str | None = None) -> Event:
        error = {"type": self.kind, "code": self.code, "message": str(self), "param": self.param}
        return {"type": "error", "error": error | {"event_id": client_event_id}}
