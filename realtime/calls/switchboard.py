"""Admits calls, finds them by id, and drains them."""

from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import anyio
from anyio.abc import TaskGroup, TaskStatus

from antiphon.engine.compute.load import Shedding
from antiphon.engine.config import SessionConfig
from antiphon.engine.stages import Stages
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.observer import Observe
from antiphon.realtime.calls.peer import Peer
from antiphon.realtime.errors import WireError
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.telemetry.metrics import Metrics

PLAY_OUT_S = 2
"""How long a connection may stay open after its call, for the last words to be heard."""


class Switchboard:
    """Owns every call in this process, and the tasks in which they run."""

    def __init__(
        self,
        stages: Stages,
        settings: ServerSettings,
        metrics: Metrics,
        tasks: TaskGroup,
        observers: Sequence[Observe] = (),
    ) -> None:
        self.stages = stages
        self.settings = settings
        self.metrics = metrics
        self.draining = False
        self._tasks = tasks
        self._observers = observers
        self._calls: dict[str, Call] = {}
        self._playing_out = 0
        metrics.sessions.set_function(lambda: len(self._in_progress()))
        metrics.queue_depth.set_function(lambda: stages.compute.waiting)

    @property
    def busy(self) -> bool:
        """One more call would put gaps into the replies of those in progress."""
        return self.settings.refuse_when_busy and self.stages.load.shedding is Shedding.CALLS

    @property
    def has_room(self) -> bool:
        connected = [call for call in self._in_progress() if call.detached_at is None]
        return len(connected) < self.settings.max_sessions and not self.busy

    def start_task(self, serve: Callable[[Call], Coroutine[Any, Any, None]], call: Call) -> None:
        """For a connection that outlives the request that opened it. It must raise nothing."""

        async def serve_to_the_end() -> None:
            with self.holding_drain():
                await serve(call)

        self._tasks.start_soon(serve_to_the_end)

    @contextmanager
    def holding_drain(self) -> Iterator[None]:
        """Goes around a connection that plays on after its call, so that a drain waits for it."""
        self._playing_out += 1
        try:
            yield
        finally:
            self._playing_out -= 1

    async def admit(self, call_id: str, peer: Peer, config: SessionConfig) -> Call:
        """Starts a call, or raises WireError."""
        if self.draining:
            self.metrics.refusals.labels("draining").inc()
            raise WireError("server_shutdown", "the server is shutting down", status=503)
        if self.find(call_id):
            raise WireError("session_exists", "a call with that session_id is in progress")
        if self.busy:
            self.metrics.refusals.labels("busy").inc()
            raise _no_room("the server cannot keep up with another call")
        if len(self._in_progress()) >= self.settings.max_sessions:
            self._make_room()
        observers = [observe(call_id) for observe in self._observers]
        call = Call(call_id, peer, self.stages, self.settings, self.metrics, observers)
        self._calls[call_id] = call
        self.metrics.sessions_total.inc()
        # From here on the call's own task frees the slot, whatever becomes of the connection.
        with anyio.CancelScope(shield=True):
            await self._tasks.start(self._run, call, config)
        return call

    def find(self, call_id: str) -> Call | None:
        call = self._calls.get(call_id)
        return call if call and not call.end_reason else None

    async def drain(self) -> None:
        self.draining = True
        for call in self._in_progress():
            call.drain(self.settings.drain_s)
        with anyio.move_on_after(self.settings.drain_s + PLAY_OUT_S + 1):
            while self._calls or self._playing_out:
                await anyio.sleep(0.05)

    def _in_progress(self) -> list[Call]:
        return [call for call in self._calls.values() if not call.end_reason]

    def _make_room(self) -> None:
        """Ends the call whose client has been gone for longest, since it may never come back."""
        waiting = [call for call in self._in_progress() if call.detached_at is not None]
        if not waiting:
            self.metrics.refusals.labels("full").inc()
            raise _no_room(f"the server is full, at {self.settings.max_sessions} calls")
        min(waiting, key=lambda call: call.detached_at or 0).end("evicted")

    async def _run(self, call: Call, config: SessionConfig, task_status: TaskStatus[None]) -> None:
        try:
            await call.run(config, task_status)
        finally:
            # A new call may have taken the id while this one's recording was being finished.
            if self._calls.get(call.id) is call:
                del self._calls[call.id]


def _no_room(reason: str) -> WireError:
    return WireError("resource_exhausted", f"{reason}; try again soon", status=429)
