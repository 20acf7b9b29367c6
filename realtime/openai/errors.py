"""Errors as the wire carries them."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import ValidationError

from antiphon.engine.session.commands import Cause, Refused
from antiphon.realtime.calls.peer import EndReason
from antiphon.realtime.calls.switchboard import NotAdmitted
from antiphon.realtime.http.socket import POLICY_VIOLATION, TRY_LATER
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


class WireError(Exception):
    def __init__(
        self, code: str, message: str, param: str | None = None, kind: str = "invalid_request_error"
    ) -> None:
        super().__init__(message)
        self.code = code
        self.param = param
        self.kind = kind

    @property
    def close_code(self) -> int:
        """How a socket is closed when this error keeps its call from opening."""
        return POLICY_VIOLATION if self.kind == "invalid_request_error" else TRY_LATER

    @classmethod
    def refused(cls, refusal: Refused, duplex: bool = False, event_type: str = "") -> "WireError":
        codes = _CODES[refusal.cause]
        code = codes.duplex if duplex else codes.openai
        if refusal.cause is Cause.UNKNOWN_ITEM and event_type == "playback.ack":
            code = "playback_item_not_found"
        elif event_type == "conversation.item.retrieve" and not duplex:
            code = "item_retrieve_invalid_item_id"
        return cls(code, str(refusal))

    @classmethod
    def not_admitted(cls, refusal: NotAdmitted) -> "WireError":
        match refusal.reason:
            case "draining":
                return cls("server_shutdown", str(refusal), kind="server_error")
            case "full":
                return cls("resource_exhausted", str(refusal), kind="rate_limit_error")
            case "duplicate":
                return cls("session_exists", str(refusal))

    @classmethod
    def for_end(cls, reason: EndReason) -> "WireError | None":
        """The error that explains the end of a call, unless the client knows why it ended."""
        match reason:
            case "idle_timeout":
                return cls("session_expired", "the session was idle for too long")
            case "max_duration":
                return cls("session_expired", "the call reached the server's maximum length")
            case "server_shutdown":
                return cls("server_shutdown", "the server is shutting down", kind="server_error")
            case "internal_error":
                return cls("internal_error", "the session failed", kind="server_error")
        return None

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
