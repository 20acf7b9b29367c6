"""A call's far end, for clients of the Live API."""

import time
from collections.abc import Iterator

import anyio

from antiphon.engine.jobs import Failure
from antiphon.engine.session import outputs
from antiphon.realtime.calls.peer import EndReason
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.journal import Journal
from antiphon.realtime.live.delegations import Delegations
from antiphon.realtime.live.output_stream import OutputStream
from antiphon.realtime.live.session import LiveSession
from antiphon.realtime.openai.audio_formats import audio_format, canonical_format
from antiphon.realtime.openai.dialect import Event, with_id
from antiphon.realtime.openai.errors import error_for_end
from antiphon.realtime.openai.session.state import SessionState

_USAGE_PERIOD_S = 10
# The session object must name a time at which it expires, even if no limit is set.
_NO_EXPIRY_S = 365 * 24 * 3600
_CLOSE_REASONS = {
    "client_close": "close_requested",
    "idle_timeout": "expired",
    "max_duration": "expired",
}


def error_event(error: WireError, client_event_id: str | None = None) -> Event:
    return {"type": "error", "error": error.fields() | {"client_event_id": client_event_id}}


class LivePeer:
    """Owns the Live session object, and all that is sent to the client."""

    def __init__(self, session: LiveSession, state: SessionState, max_call_s: float | None) -> None:
        self.session = session
        self.state = state
        self.journal = Journal()
        self.delegations = Delegations(session.delegation.type, session.delegation.responses.model)
        self.anyone_has_spoken = False
        self._started_at = anyio.current_time()
        self._expires_at = round(time.time() + (max_call_s or _NO_EXPIRY_S))
        name = canonical_format(session.audio.format.type)
        self.audio_format = audio_format(name, session.audio.format.rate)
        self._output = OutputStream(name, self.audio_format.rate, self._started_at)
        self._input = _InputTranscript()

    @property
    def elapsed_ms(self) -> int:
        return round((anyio.current_time() - self._started_at) * 1000)

    def send(self, event: Event, client_event_id: str | None = None) -> None:
        if event["type"] != "session.output_audio.delta":
            event = with_id(event)
        if client_event_id:
            event = event | {"client_event_id": client_event_id}
        self.journal.append(event)

    def session_event(self, what: str) -> Event:
        status = {"id": self.state.session_id, "status": "active", "expires_at": self._expires_at}
        return {"type": f"session.{what}", "session": self.session.shown() | status}

    async def keep_time(self) -> None:
        """Sends what the clock alone calls for: audio that had to wait, silence, and the usage."""
        usage_due = self._started_at + _USAGE_PERIOD_S
        while True:
            # A little past the moment, so that rounding cannot wake this with nothing due.
            await anyio.sleep_until(self._output.next_due(anyio.current_time()) + 0.001)
            now = anyio.current_time()
            for event in self._output.due(now):
                self.send(event)
            if now >= usage_due:
                usage_due = now + _USAGE_PERIOD_S
                self.send({"type": "session.usage.updated", **self._usage()})

    def on_output(self, output: outputs.Output) -> None:
        if isinstance(output, outputs.SpeechStarted | outputs.ResponseStarted):
            self.anyone_has_spoken = True
        if isinstance(output, Failure):
            error = WireError(f"{output.stage}_failed", output.message, status=500)
            self.send(error_event(error))
        self._output.on_output(output)
        for event in (
            *self._input.events(output),
            *self._output.due(anyio.current_time()),
            *self.delegations.events(output, self.elapsed_ms),
        ):
            self.send(event)

    def on_drain(self, within_s: float) -> None:
        message = f"the server is shutting down, and ends this call within {within_s:g} s"
        self.send({"type": "info", "code": "server_draining", "message": message})

    def on_end(self, reason: EndReason) -> None:
        if error := error_for_end(reason):
            self.send(error_event(error))
        closed = {"reason": _CLOSE_REASONS.get(reason, "connection_lost"), **self._usage()}
        self.send(self.session_event("closed") | closed)
        self.journal.close(reason)

    def _usage(self) -> Event:
        return {"usage": {"seconds": self.elapsed_ms / 1000}}


class _InputTranscript:
    """Owns the times of the caller's latest turn, until its words are known.

    Each turn goes out as one delta. Clients end the caller's turn after 0.8 s without a delta, and
    partial transcripts can be further apart than that, so they would split a sentence.
    """

    def __init__(self) -> None:
        self._speech_began_s = 0.0
        self._span = {"start_ms": 0, "end_ms": 0}
        self._separator = ""

    def events(self, output: outputs.Output) -> Iterator[Event]:
        match output:
            case outputs.SpeechStarted(at_s=at_s):
                self._speech_began_s = at_s
            case outputs.SpeechStopped(at_s=at_s):
                start_ms = round(self._speech_began_s * 1000)
                self._span = {"start_ms": start_ms, "end_ms": round(at_s * 1000)}
            case outputs.Transcribed(item=item) if item.text:
                delta = self._separator + item.text
                self._separator = " "
                yield {"type": "session.input_transcript.delta", "delta": delta, **self._span}
