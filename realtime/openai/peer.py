"""A call's far end, for clients of the OpenAI Realtime protocol."""

from antiphon.engine.session import outputs
from antiphon.realtime.calls.peer import EndReason
from antiphon.realtime.http.journal import Journal
from antiphon.realtime.openai.dialect import Dialect, Event, with_id
from antiphon.realtime.openai.errors import error_event, error_for_end
from antiphon.realtime.openai.outbound import Outbound
from antiphon.realtime.openai.resume import ResumeTokens
from antiphon.realtime.openai.session.state import SessionState


class RealtimePeer:
    """Owns what outlives a client's socket: the session object, the journal and resume tokens."""

    def __init__(self, state: SessionState, dialect: Dialect) -> None:
        self.state = state
        self.dialect = dialect
        self.journal = Journal(numbered=dialect.resumable)
        self.resume_tokens = ResumeTokens()
        self._outbound = Outbound(state.session_id, self.dialect)

    def send(self, event: Event) -> None:
        for name in self.dialect.names(event["type"]):
            self.journal.append(with_id(event | {"type": name}))

    def on_output(self, output: outputs.Output) -> None:
        for event in self._outbound.events(output, self.state.spec):
            self.send(event)

    def on_drain(self, within_s: float) -> None:
        if self.dialect.duplex:
            session_id = self.state.session_id
            self.send({"type": "session.draining", "session_id": session_id, "within_s": within_s})

    def on_end(self, reason: EndReason) -> None:
        error = error_for_end(reason)
        # A duplex client learns of an ordinary end from an event of its own, and not from an error.
        if error and (reason == "internal_error" or not self.dialect.duplex):
            self.send(error_event(error))
        if self.dialect.duplex:
            expired = reason in ("idle_timeout", "max_duration")
            kind = "session.expired" if expired else "session.closed"
            self.send({"type": kind, "session_id": self.state.session_id, "reason": reason})
        self.journal.close(reason)
