"""A session's inbox, and the background work that reports to it.

Only the session's task changes the session's state. Everything else posts a function to the inbox
for that task to call. A cancelled job's posts are dropped here, the one place where stale results
die, so no stage needs to ask whether its work is still wanted.
"""

import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

from antiphon.engine.clock import Clock
from antiphon.engine.compute.load import Share, current_share
from antiphon.engine.errors import InvalidInput, StageError

log = logging.getLogger(__name__)

T = TypeVar("T")
Action = Callable[[], object]


@dataclass(frozen=True)
class Failure:
    stage: str
    message: str


class Job:
    """One piece of background work. Once it is cancelled, nothing more is heard from it."""

    def __init__(self, jobs: "Jobs", stage: str) -> None:
        self.stage = stage
        """Takes the blame for a failure. A job that spans stages keeps it current."""
        self.scope = anyio.CancelScope()
        self._jobs = jobs
        self._wanted = True

    def cancel(self) -> None:
        self._wanted = False
        self.scope.cancel()

    async def post(self, action: Action) -> None:
        # The inbox closes when the session ends, and nobody wants the result then.
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            await self._jobs.post(lambda: action() if self._wanted else None)


class Jobs:
    """Owns one session's inbox, and starts jobs that end when the session does."""

    def __init__(
        self,
        tasks: TaskGroup,
        clock: Clock,
        timeout_s: float,
        report: Callable[[Failure], None],
        share: Share | None = None,
    ) -> None:
        """The jobs' use of the models is charged to `share`."""
        self._share = share
        self.clock = clock
        self.timeout_s = timeout_s
        self._tasks = tasks
        self._report = report
        self._running: set[Job] = set()
        self._closed = False
        self._sender, self._receiver = anyio.create_memory_object_stream[Action](64)

    async def post(self, action: Action) -> None:
        await self._sender.send(action)

    async def next_action(self, deadline: float) -> Action | None:
        """None if the deadline comes first, or the inbox is closed."""
        with self.clock.timeout(deadline - self.clock.now()), suppress(anyio.EndOfStream):
            return await self._receiver.receive()
        return None

    def close(self) -> None:
        """Cancels each job by itself, so that its task ends normally and is freed at once.

        A task that its group cancels leaves a traceback in a reference cycle, which would keep
        the session's KV cache in memory until the next garbage collection.
        """
        self._closed = True
        if self._share:
            self._share.load.leave(self._share)
        for job in self._running:
            job.cancel()
        self._sender.close()
        # Unread actions refer to the session, and would keep it in memory.
        with suppress(anyio.EndOfStream, anyio.ClosedResourceError):
            while True:
                self._receiver.receive_nowait()
        self._receiver.close()

    def start(
        self,
        stage: str,
        work: Callable[[], Awaitable[T]],
        done: Callable[[T], object] = lambda _: None,
        failed: Callable[[Failure], object] = lambda _: None,
        *,
        timed: bool = True,
    ) -> Job:
        """Unless cancelled, exactly one of `done` and `failed` is called, in the session's task.

        Work that is not `timed` as a whole puts `within_deadline` around each of its steps.
        """
        job = Job(self, stage)

        def fail(message: str) -> None:
            self._report(Failure(job.stage, message))
            failed(Failure(job.stage, message))

        async def run() -> None:
            current_share.set(self._share)
            with job.scope:
                try:
                    result = await self.within_deadline(work(), None if timed else math.inf)
                except Exception as error:
                    message = _describe(job.stage, error)
                    await job.post(lambda: fail(message))
                else:
                    await job.post(lambda: done(result))
            self._running.remove(job)

        self._running.add(job)
        if self._closed:
            job.cancel()
        self._tasks.start_soon(run, name=f"antiphon-{stage}")
        return job

    async def within_deadline(self, step: Awaitable[T], seconds: float | None = None) -> T:
        seconds = seconds or self.timeout_s
        with self.clock.timeout(seconds):
            return await step
        raise StageError(f"no result within {seconds:g} s")


def _describe(stage: str, error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, StageError | InvalidInput):
        return f"{stage} failed: {error}"
    log.error("%s failed", stage, exc_info=error)
    return f"{stage} failed: {type(error).__name__}; see the server's log"
