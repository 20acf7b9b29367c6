"""Admits calls, finds them by id, and drains them."""

from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import anyio
from anyio.abc import TaskGroup, TaskStatus

from antiphon.engine.compute.load import Shedding
from antiphon.engine.config import SessionConfig
from antiphon.engine.stages import Stages
from antiphon.realtime.calls.attendant import Attendant
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.observer import Observe
from antiphon.realtime.calls.peer import Peer
from antiphon.realtime.calls.served import Roster
from antiphon.realtime.cluster.board import Board, Status
from antiphon.realtime.cluster.siblings import Address, Siblings
from antiphon.realtime.errors import WireError
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.telemetry.metrics import Metrics

PLAY_OUT_S = 2
"""How long a connection may stay open after its call, for the last words to be heard."""
_MOST_WAITS_AHEAD = 4
"""A caller who has already queued behind this many waits for each lane is refused."""


class Switchboard:
    """Owns every call in this process, and the tasks in which they run."""

    def __init__(
        self,
        stages: Stages,
        settings: ServerSettings,
        metrics: Metrics,
        tasks: TaskGroup,
        observers: Sequence[Observe],
        siblings: Siblings,
        board: Board,
    ) -> None:
        self.stages = stages
        self.settings = settings
        self.metrics = metrics
        self.siblings = siblings
        self.draining = False
        self.agents = Roster()
        self._board = board
        self._admitting = anyio.Lock(fast_acquire=True)
        self._waits = 0
        """How many calls have had to wait for their turn to open."""
        self._tasks = tasks
        self._observers = observers
        self._calls: dict[str, Call] = {}
        self._playing_out = 0
        metrics.sessions.set_function(lambda: len(self._in_progress()))
        metrics.queue_depth.set_function(lambda: stages.compute.waiting)
        siblings.answers.update(has_call=self._has_call, waiting=self._waiting, evict=self._evict)

    @property
    def busy(self) -> bool:
        """One more call would put gaps into the replies of those in progress."""
        return self.settings.refuse_when_busy and self.stages.load.shedding is Shedding.CALLS

    @property
    def has_room(self) -> bool:
        everyone = [self.status(), *self._board.others()]
        connected = sum(each.calls - each.detached for each in everyone)
        one_can_take_it = any(each.state == "ok" for each in everyone)
        return one_can_take_it and connected < self.settings.max_sessions

    def status(self) -> Status:
        calls = self._in_progress()
        return Status(
            "draining" if self.draining else "busy" if self.busy else "ok",
            calls=len(calls),
            detached=sum(call.detached_at is not None for call in calls),
            queue_depth=self.stages.compute.waiting,
            failing=self.stages.health.failing(),
        )

    def start_task(self, serve: Callable[[Call], Coroutine[Any, Any, None]], call: Call) -> None:
        """For a connection that outlives the request that opened it. It must raise nothing."""

        async def serve_to_the_end() -> None:
            with self.holding_drain():
                await serve(call)

        self._tasks.start_soon(serve_to_the_end)

    @contextmanager
    def holding_drain(self) -> Iterator[None]:
        """Goes around a connection that a drain must wait for, even if it has no call here."""
        self._playing_out += 1
        try:
            yield
        finally:
            self._playing_out -= 1

    async def admit(
        self, call_id: str, peer: Peer, config: SessionConfig, attendant: Attendant | None
    ) -> Call:
        """Starts a call, or raises WireError."""
        # A call counts toward the models' load only once its session is open. Callers who dial
        # together would otherwise all be judged by the load from before the first of them.
        waits_before = self._waits
        async with self._admitting:
            await self._wait_for_turn(self._waits - waits_before)
            return await self._admit(call_id, peer, config, attendant)

    async def _wait_for_turn(self, waits_ahead: int) -> None:
        """Spreads out callers who dial together."""
        wait_s = self.stages.load.next_call_in_s
        if wait_s and self.settings.refuse_when_busy and self.has_room:
            if waits_ahead >= _MOST_WAITS_AHEAD * self.stages.compute.lanes:
                self.metrics.refusals.labels("busy").inc()
                raise _no_room("too many calls are starting at once")
            await anyio.sleep(wait_s)
            self._waits += 1

    async def _admit(
        self, call_id: str, peer: Peer, config: SessionConfig, attendant: Attendant | None
    ) -> Call:
        if self._must_evict_elsewhere() and (found := await self.siblings.find("waiting")):
            await self.siblings.ask(found[0], "evict")
        with self._board.changing() as others:
            self._require_room(call_id, sum(each.calls for each in others))
            observers = [observe(call_id) for observe in self._observers]
            call = Call(
                call_id, peer, self.stages, self.settings, self.metrics, observers, attendant
            )
            self._calls[call_id] = call
        self.metrics.sessions_total.inc()
        # From here on the call's own task frees the slot, whatever becomes of the connection.
        with anyio.CancelScope(shield=True):
            await self._tasks.start(self._run, call, config)
        self._board.post()
        return call

    def find(self, call_id: str) -> Call | None:
        call = self._calls.get(call_id)
        return call if call and not call.end_reason else None

    async def find_elsewhere(self, call_id: str) -> Address | None:
        """The process that has this call, if that is not this one."""
        found = None if self.find(call_id) else await self.siblings.find("has_call", call_id)
        return found[0] if found else None

    async def drain(self) -> None:
        self.draining = True
        for call in self._in_progress():
            call.drain(self.settings.drain_s)
        with anyio.move_on_after(self.settings.drain_s + PLAY_OUT_S + 1):
            while self._calls or self._playing_out:
                await anyio.sleep(0.05)

    def _in_progress(self) -> list[Call]:
        return [call for call in self._calls.values() if not call.end_reason]

    def _require_room(self, call_id: str, calls_elsewhere: int) -> None:
        if self.draining:
            self.metrics.refusals.labels("draining").inc()
            raise WireError("server_shutdown", "the server is shutting down", status=503)
        if self.find(call_id):
            raise id_in_use()
        if self.busy:
            self.metrics.refusals.labels("busy").inc()
            raise _no_room("the server cannot keep up with another call")
        if len(self._in_progress()) + calls_elsewhere >= self.settings.max_sessions:
            if (call := self._longest_detached()) is None:
                self.metrics.refusals.labels("full").inc()
                raise _no_room(f"the server is full, at {self.settings.max_sessions} calls")
            call.end("evicted")

    def _longest_detached(self) -> Call | None:
        """The first to give up its slot, since its client may never come back."""
        waiting = [call for call in self._in_progress() if call.detached_at is not None]
        return min(waiting, key=lambda call: call.detached_at or 0, default=None)

    def _must_evict_elsewhere(self) -> bool:
        if not (others := self._board.others()):
            return False
        own = self.status()
        full = own.calls + sum(each.calls for each in others) >= self.settings.max_sessions
        return full and own.state == "ok" and not own.detached

    async def _run(self, call: Call, config: SessionConfig, task_status: TaskStatus[None]) -> None:
        try:
            await call.run(config, task_status)
        finally:
            # A new call may have taken the id while this one's recording was being finished.
            if self._calls.get(call.id) is call:
                del self._calls[call.id]
            self._board.post()

    # What other processes ask.

    async def _has_call(self, call_id: str) -> int | None:
        return 0 if self.find(call_id) else None

    async def _waiting(self) -> float | None:
        call = self._longest_detached()
        return call.detached_at if call else None

    async def _evict(self) -> None:
        if call := self._longest_detached():
            call.end("evicted")
            self._board.post()


def id_in_use() -> WireError:
    return WireError("session_exists", "a call with that session_id is in progress")


def _no_room(reason: str) -> WireError:
    return WireError("resource_exhausted", f"{reason}; try again soon", status=429)
