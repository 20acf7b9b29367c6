"""One call: an engine session, the peer that it reports to, and the rules for when it ends."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import anyio
from anyio.abc import TaskStatus

from antiphon.engine.config import SessionConfig
from antiphon.engine.session import outputs
from antiphon.engine.session.commands import ClearOutput, Command, Configure, HangUp, SetAttached
from antiphon.engine.session.handle import Session, open_session
from antiphon.engine.stages import Stages
from antiphon.realtime.calls.attendant import Attendant
from antiphon.realtime.calls.observer import Observer
from antiphon.realtime.calls.pace import Pace
from antiphon.realtime.calls.peer import EndReason, Peer
from antiphon.realtime.calls.telephone import Telephone
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.telemetry import logs
from antiphon.realtime.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

_POLL_S = 0.1
_LAST_REPLY_S = 20
"""How long a reply may go on once the call has reached its maximum length."""


class Call:
    """Owns a session's lifetime: its time limits, its wait for a dropped client, and its drain.

    It runs in a task of its own, so it can outlive the connection that opened it.
    """

    def __init__(
        self,
        call_id: str,
        peer: Peer,
        stages: Stages,
        settings: ServerSettings,
        metrics: Metrics,
        observers: Sequence[Observer] = (),
        attendant: Attendant | None = None,
    ) -> None:
        self.id = call_id
        self.peer = peer
        self.stages = stages
        self.settings = settings
        self.metrics = metrics
        self.end_reason: EndReason | None = None
        self.detached_at: float | None = None
        """When the client's connection broke, while the call waits for it to come back."""
        self.telephone: Telephone | None = None
        self._observers = observers
        self._attendant = attendant
        self._idle_limit_s = settings.idle_timeout_s
        self._last_input_at = anyio.current_time()
        self._inputs_in_progress = 0
        self._pace = Pace()
        self._drain_deadline = math.inf
        self._length_deadline = anyio.current_time() + (settings.max_call_s or math.inf)
        self._reason_after_playback: EndReason | None = None
        self._deadlines_changed = anyio.Event()
        self._session: Session

    @property
    def busy(self) -> bool:
        """Whether either side is in the middle of a turn."""
        return self._session.busy

    @property
    def takes_secret(self) -> bool:
        """The caller is entering something that no client may learn."""
        return self._attendant is not None and self._attendant.takes_secret

    async def run(self, config: SessionConfig, task_status: TaskStatus[None]) -> None:
        """Reports that it has started once it takes commands, or has failed to start."""
        logs.session_id.set(self.id)
        log.info("call started")
        started = False
        for observer in self._observers:
            observer.on_command(Configure(config))
        try:
            async with (
                self._attendant.attending(self) if self._attendant else nullcontext(),
                open_session(self.stages, config, self._emit) as self._session,
            ):
                task_status.started()
                started = True
                await self._watch_deadlines()
        except Exception:
            self.crash()
            if not started:
                task_status.started()
        finally:
            self.end("server_shutdown")
            for observer in self._observers:
                await observer.finish(self.end_reason or "server_shutdown")

    async def submit(self, command: Command) -> None:
        """Returns once the command has taken effect, or raises Refused."""
        if screened := await self._attendant.screen(command) if self._attendant else command:
            await self.submit_own(screened)

    async def submit_own(self, command: Command) -> None:
        """The same, for a command of the server's own agent."""
        for observer in self._observers if not self.end_reason else ():
            observer.on_command(command)
        await self._session.submit(command)

    def note(self, note: outputs.Report) -> None:
        """Tells the observers of something that the session does not report."""
        for observer in self._observers:
            observer.on_output(note)

    @contextmanager
    def handling_input(self) -> Iterator[None]:
        """Goes around the handling of each message from the client.

        The call is not idle meanwhile, however long back-pressure holds the message up. An
        exception that gets this far is a bug, and ends this call and no other.
        """
        self._inputs_in_progress += 1
        try:
            yield
        except Exception:
            # When a call ends, its session closes under any command that is still in progress.
            if not self.end_reason:
                self.crash()
        finally:
            self._inputs_in_progress -= 1
            self._last_input_at = anyio.current_time()

    async def keep_pace(self, frame: str | bytes, weight: float) -> None:
        """Follows each message from the client, and waits if they are coming too fast."""
        if wait_s := self._pace.wait_s(weight, len(frame), anyio.current_time()):
            with self.handling_input():
                await anyio.sleep(wait_s)

    def limit_idle_time(self, seconds: float | None) -> None:
        """A client may shorten the server's limit. None restores it."""
        self._idle_limit_s = min(seconds or math.inf, self.settings.idle_timeout_s)
        self._deadlines_changed.set()

    def detach(self) -> None:
        """Pauses the reply, and ends the call unless the client comes back in time."""
        self.detached_at = anyio.current_time()
        self._deadlines_changed.set()

    def reattach(self) -> None:
        self.detached_at = None
        self._last_input_at = anyio.current_time()
        self._deadlines_changed.set()

    def drain(self, within_s: float) -> None:
        """Ends the call between two turns, or else when the time is up."""
        self._drain_deadline = anyio.current_time() + within_s
        self.peer.on_drain(within_s)
        self._deadlines_changed.set()

    async def hang_up(self, reason: EndReason) -> None:
        """Stops the reply first, so that the client sees it end before the call does."""
        await self.submit(ClearOutput())
        self.end(reason)

    async def hang_up_after_playback(self, reason: EndReason, goodbye: str | None = None) -> None:
        """The call ends once the reply in progress and the goodbye have been played."""
        self._reason_after_playback = self._reason_after_playback or reason
        await self.submit(HangUp(goodbye))

    def end(self, reason: EndReason) -> None:
        if self.end_reason:
            return
        log.info("call ended", extra={"session_id": self.id, "reason": reason})
        self.end_reason = reason
        self.peer.on_end(reason)
        self._deadlines_changed.set()

    def crash(self) -> None:
        """Ends the call because of the exception that is being handled, which is a bug."""
        log.exception("call crashed")
        self.metrics.errors.labels("session").inc()
        self.end("internal_error")

    async def _watch_deadlines(self) -> None:
        attached = True
        while not self.end_reason:
            self._deadlines_changed = anyio.Event()
            if attached != (self.detached_at is None):
                attached = not attached
                await self.submit(SetAttached(attached))
            wait_s = min(await self._end_if_too_long(), await self._end_if_due())
            with anyio.move_on_after(wait_s):
                await self._deadlines_changed.wait()

    async def _end_if_too_long(self) -> float:
        """Returns how long to wait before checking again."""
        left_s = self._length_deadline - anyio.current_time()
        if left_s > 0:
            return left_s
        if left_s > -_LAST_REPLY_S:
            await self.hang_up_after_playback("max_duration")
        else:
            await self.hang_up("max_duration")
        return max(0.0, left_s + _LAST_REPLY_S)

    async def _end_if_due(self) -> float:
        """Ends the call if it is time to. Returns how long to wait before checking again."""
        now = anyio.current_time()
        draining = self._drain_deadline < math.inf
        if self.detached_at is not None:
            left_s = 0.0 if draining else self.detached_at + self.settings.resume_grace_s - now
            if left_s <= 0:
                self.end("disconnected")
            return left_s
        if draining:
            if now >= self._drain_deadline or not self.busy:
                await self.hang_up("server_shutdown")
            return _POLL_S
        left_s = self._last_input_at + self._idle_limit_s - now
        if left_s <= 0 and not (self._session.replying or self._inputs_in_progress):
            self.end("idle_timeout")
        return left_s if left_s > 0 else _POLL_S

    def _emit(self, output: outputs.Output) -> None:
        self.metrics.observe(output)
        if isinstance(output, outputs.Measured) or self.end_reason:
            return
        logs.log_output(output)
        for observer in self._observers:
            observer.on_output(output)
        if shown := self._attendant.on_output(output) if self._attendant else output:
            self.peer.on_output(shown)
        if isinstance(output, outputs.HungUp):
            self.end(self._reason_after_playback or "client_close")
