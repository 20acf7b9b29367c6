"""Owns the calls: admits them, finds them again for a resume, and drains them."""

import gc
import secrets

import anyio
from anyio.abc import TaskGroup, TaskStatus

from antiphon.engine.stages import Stages
from antiphon.realtime.calls.call import Call
from antiphon.realtime.openai import client_events
from antiphon.realtime.openai.dialect import Dialect
from antiphon.realtime.openai.errors import WireError
from antiphon.realtime.openai.session.state import SessionState
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.telemetry.metrics import Metrics

_SWEEP_AFTER_S = 2


class Switchboard:
    def __init__(
        self, stages: Stages, settings: ServerSettings, metrics: Metrics, tasks: TaskGroup
    ) -> None:
        self.stages, self.settings, self.metrics = stages, settings, metrics
        self.draining = False
        self._tasks = tasks
        self._calls: dict[str, Call] = {}
        self._sweep_planned = False
        metrics.sessions.set_function(lambda: len(self._live()))
        metrics.queue_depth.set_function(lambda: stages.compute.waiting)

    def has_call(self, session_id: str) -> bool:
        return session_id in self._calls

    async def admit(self, fields: SessionState, dialect: Dialect) -> Call:
        if self.draining:
            self.metrics.refusals.labels("draining").inc()
            raise WireError.shutting_down()
        if self.has_call(fields.session_id):
            raise WireError("session_exists", "a call with that session_id is in progress")
        if len(self._live()) >= self.settings.max_sessions:
            self._make_room()
        call = self._calls[fields.session_id] = Call(
            fields, dialect, self.stages, self.settings, self.metrics
        )
        self.metrics.sessions_total.inc()
        # From here on the call's own task frees the slot, whatever becomes of the socket.
        with anyio.CancelScope(shield=True):
            await self._tasks.start(self._run, call)
        return call

    def find(self, request: client_events.Resume) -> Call:
        call = self._calls.get(request.session_id)
        if call is None or call.ending or not call.dialect.duplex:
            message = "this server does not have that session; start anew and replay the history"
            raise WireError("session_resume_expired", message)
        if not secrets.compare_digest(call.resume_token.encode(), request.resume_token.encode()):
            raise WireError("invalid_resume_token", "the resume token is wrong or has been used")
        return call

    async def drain(self) -> None:
        self.draining = True
        for call in self._live():
            call.drain(self.settings.drain_s)
        with anyio.move_on_after(self.settings.drain_s + 1):
            while self._calls:
                await anyio.sleep(0.05)

    def _live(self) -> list[Call]:
        return [call for call in self._calls.values() if not call.ending]

    def _make_room(self) -> None:
        """A caller who is here goes before one who may never come back."""
        waiting = [call for call in self._live() if call.detached_at is not None]
        if not waiting:
            self.metrics.refusals.labels("full").inc()
            message = f"the server is full, at {self.settings.max_sessions} calls; try again soon"
            raise WireError("resource_exhausted", message, kind="rate_limit_error")
        min(waiting, key=lambda call: call.detached_at or 0).end("evicted")

    async def _run(self, call: Call, task_status: TaskStatus[None]) -> None:
        try:
            await call.run(task_status)
        finally:
            del self._calls[call.id]
            if not self._sweep_planned:
                self._sweep_planned = True
                self._tasks.start_soon(self._sweep)

    async def _sweep(self) -> None:
        """An ended call is cyclic garbage, whose KV cache and filters Python does not weigh."""
        await anyio.sleep(_SWEEP_AFTER_S)
        self._sweep_planned = False
        gc.collect()
