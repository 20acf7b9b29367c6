"""One call: a session, its fields and its journal. It can outlive the socket that opened it."""

import logging
import math
import secrets
from dataclasses import dataclass

import anyio
from anyio.abc import TaskStatus

from antiphon.engine.session import outputs
from antiphon.engine.session.commands import ClearOutput, Refused, SetAttached
from antiphon.engine.session.runner import Session, open_session
from antiphon.engine.stages import Stages
from antiphon.realtime.openai import client_events
from antiphon.realtime.openai.dialect import Dialect, Event
from antiphon.realtime.openai.errors import WireError
from antiphon.realtime.openai.inbound import Inbound
from antiphon.realtime.openai.journal import Journal
from antiphon.realtime.openai.outbound import Outbound
from antiphon.realtime.openai.session.state import SessionState
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.telemetry import logs
from antiphon.realtime.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

_POLL_S = 0.1


@dataclass(frozen=True)
class Ending:
    reason: str
    close_code: int = 1000


class Call:
    def __init__(
        self,
        fields: SessionState,
        dialect: Dialect,
        stages: Stages,
        settings: ServerSettings,
        metrics: Metrics,
    ) -> None:
        self.id, self.fields, self.dialect = fields.session_id, fields, dialect
        self.journal = Journal(numbered=dialect.duplex)
        self.generation = 1
        """Counts the sockets that have been attached. Only the newest is served."""
        self.resume_token = secrets.token_urlsafe(24)
        self.detached_at: float | None = None
        self.ending: Ending | None = None
        self._stages, self._settings, self._metrics = stages, settings, metrics
        self._outbound = Outbound(self.id, dialect)
        self._last_event_at = anyio.current_time()
        self._events_in_hand = 0
        """A client whose audio is being held back is not idle."""
        self._drain_by = math.inf
        self._news = anyio.Event()
        self._session: Session
        self._inbound: Inbound

    async def run(self, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        logs.session_id.set(self.id)
        log.info("call started")
        started = False
        try:
            async with open_session(self._stages, self.fields.config(), self._emit) as session:
                self._session = session
                self._inbound = Inbound(session, self.fields, self._stages, self.dialect, self.send)
                task_status.started()
                started = True
                await self._watch()
        except Exception:
            self._crash()
            if not started:
                task_status.started()
        finally:
            self.end("server_shutdown", 1001)

    def send(self, event: Event) -> None:
        for name in () if self.ending else self.dialect.names(event["type"]):
            self.journal.append(event | {"type": name})

    async def receive(self, frame: str | bytes) -> None:
        """A bad event gets an error, and the call goes on."""
        fields: Event = {}
        self._events_in_hand += 1
        try:
            fields = client_events.read_frame(frame, int(self._settings.max_event_mb * 2**20))
            await self._obey(client_events.parse_event(fields, self.dialect.duplex))
        except (WireError, Refused) as error:
            if isinstance(error, Refused):
                error = WireError.refused(error, self.dialect, fields["type"])
            self._metrics.errors.labels("client_event").inc()
            self.send(error.event(client_events.event_id_of(fields)))
        except Exception:
            # A call that has ended closes its session under whatever was still being submitted.
            if not self.ending:
                self._crash()
        finally:
            self._events_in_hand -= 1
            self._last_event_at = anyio.current_time()

    def reattach(self) -> None:
        self.generation += 1
        self.resume_token, self.detached_at = secrets.token_urlsafe(24), None
        self._last_event_at = anyio.current_time()
        self._wake()

    def detach(self) -> None:
        self.detached_at = anyio.current_time()
        self._wake()

    def drain(self, within_s: float) -> None:
        """Ends the call between two turns, or else when the time is up."""
        self._drain_by = anyio.current_time() + within_s
        if self.dialect.duplex:
            self.send({"type": "session.draining", "session_id": self.id, "within_s": within_s})
        self._wake()

    def end(self, reason: str, close_code: int = 1000, event: str = "session.closed") -> None:
        if self.ending:
            return
        log.info("call ended", extra={"session_id": self.id, "reason": reason})
        if self.dialect.duplex:
            self.send({"type": event, "session_id": self.id, "reason": reason})
        elif reason == "idle_timeout":
            self.send(WireError("session_expired", "the session was idle for too long").event())
        elif reason == "server_shutdown":
            self.send(WireError.shutting_down().event())
        self.ending = Ending(reason, close_code)
        self._wake()

    def _crash(self) -> None:
        log.exception("call crashed")
        self._metrics.errors.labels("session").inc()
        self.send(WireError("internal_error", "the session failed", kind="server_error").event())
        self.end("internal_error", 1011)

    async def _obey(self, event: client_events.ClientEvent) -> None:
        match event:
            case client_events.Close():
                await self._session.submit(ClearOutput())
                self.end("client_close")
            case client_events.EventAck(server_event_seq=seq):
                if seq > self.journal.sent_seq:
                    raise WireError("invalid_event_ack", f"event {seq} has not been sent")
                self.journal.acknowledge(seq)
            case client_events.Resume():
                raise WireError("invalid_session_resume", "resume must be a socket's first event")
            case client_events.ClientEvent(type="session.heartbeat"):
                self.send({"type": "session.heartbeat_ack", "session_id": self.id})
            case _:
                await self._inbound.obey(event)
                if isinstance(event, client_events.SessionUpdate):
                    self._wake()

    async def _watch(self) -> None:
        attached = True
        while not self.ending:
            self._news = anyio.Event()
            if attached != (self.detached_at is None):
                attached = not attached
                await self._session.submit(SetAttached(attached))
            with anyio.move_on_after(await self._check_deadlines()):
                await self._news.wait()

    async def _check_deadlines(self) -> float:
        """Ends the call if it is time to, and tells how long to sleep."""
        now, limit_s = anyio.current_time(), self._settings.idle_timeout_s
        draining = self._drain_by < math.inf
        if self.detached_at is not None:
            left_s = 0.0 if draining else self.detached_at + self._settings.resume_grace_s - now
            if left_s <= 0:
                self.end("disconnected")
            return left_s
        if draining:
            if now >= self._drain_by or not self._session.busy:
                await self._session.submit(ClearOutput())
                self.end("server_shutdown", 1001)
            return _POLL_S
        left_s = (
            self._last_event_at + min(self.fields.spec.idle_timeout_s or limit_s, limit_s) - now
        )
        if left_s <= 0 and not (self._session.replying or self._events_in_hand):
            self.end("idle_timeout", event="session.expired")
        return left_s if left_s > 0 else _POLL_S

    def _wake(self) -> None:
        self._news.set()
        self.journal.wake()

    def _emit(self, output: outputs.Output) -> None:
        self._metrics.observe(output)
        if isinstance(output, outputs.Measured) or self.ending:
            return
        logs.log_output(output)
        for event in self._outbound.events(output, self.fields.spec):
            self.send(event)
