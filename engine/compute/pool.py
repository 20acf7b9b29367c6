"""A few lanes that serve the earliest deadline first."""

import asyncio
import heapq
import itertools
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

import anyio.to_thread

from antiphon.engine.compute.base import SPARE_AFTER_S, Due
from antiphon.engine.compute.interruption import Interrupted, Interruption, current_interruption
from antiphon.engine.compute.load import current_share, fair_deadline

T = TypeVar("T")

_URGENT_WITHIN_S = 0.5
"""Only a job that is due this soon is worth throwing another's work away for."""
_NO_RESULT = object()
"""What an interrupted job gives."""


@dataclass(order=True)
class _Job:
    deadline: float
    arrival: int
    work: Callable[[], Any] | None = field(compare=False)
    """None ends the lane that takes it."""
    result: Future[Any] = field(default_factory=Future, compare=False)
    interruption: Interruption = field(default_factory=Interruption, compare=False)
    began_at: float | None = field(default=None, compare=False)


class ComputePool:
    """Owns the lanes' threads, and the jobs that wait for one."""

    def __init__(self, lanes: int = 1, threads: int = 1, follow_up_s: float = 0.008) -> None:
        self.lanes = lanes
        self.threads = threads
        self._follow_up_s = follow_up_s
        self._jobs: list[_Job] = []
        self._running: list[_Job] = []
        self._arrival = itertools.count()
        self._arrived = threading.Condition()
        self._workers = [
            threading.Thread(target=self._serve, name=f"antiphon-lane-{lane}", daemon=True)
            for lane in range(lanes)
        ]
        for lane in self._workers:
            lane.start()

    @property
    def waiting(self) -> int:
        return len(self._jobs)

    async def run(self, job: Callable[[], T], due: Due) -> T:
        while (result := await self._attempt(job, due())) is _NO_RESULT:
            pass
        return result

    async def run_light(self, job: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(job)

    def close(self) -> None:
        """Waits for running jobs, since a runtime torn down in mid-call aborts the process."""
        for _ in self._workers:
            self._submit(-math.inf, None, urgent=True)
        for lane in self._workers:
            lane.join(timeout=5)

    async def _attempt(self, work: Callable[[], T], deadline: float) -> T:
        due_in_s = deadline - time.monotonic()
        job = self._submit(fair_deadline(deadline), work, urgent=due_in_s < _URGENT_WITHIN_S)
        try:
            result: T = await asyncio.wrap_future(job.result)
            return result
        except asyncio.CancelledError:
            job.interruption.request()
            raise
        finally:
            if (share := current_share.get()) and job.began_at is not None:
                share.used(time.monotonic() - job.began_at, spare=due_in_s > SPARE_AFTER_S)

    def _submit(self, deadline: float, work: Callable[[], Any] | None, urgent: bool) -> _Job:
        job = _Job(deadline, next(self._arrival), work)
        with self._arrived:
            heapq.heappush(self._jobs, job)
            if urgent and len(self._running) == self.lanes:
                least_needed = max(self._running)
                if least_needed.deadline > deadline + SPARE_AFTER_S:
                    least_needed.interruption.request()
            self._arrived.notify_all()
        return job

    def _serve(self) -> None:
        served: float | None = math.inf
        while served is not None:
            served = self._serve_one(served)

    def _serve_one(self, last_deadline: float) -> float | None:
        # A frame of its own, so an idle lane keeps no reference to the last caller's data.
        with self._arrived:
            # Urgent work is a chain of jobs, and each is submitted a moment after the last ends.
            # A lane that did not wait for it would slip a job that can wait between every two.
            if self._jobs and self._jobs[0].deadline > last_deadline:
                self._arrived.wait(self._follow_up_s)
            self._arrived.wait_for(lambda: self._jobs)
            job = heapq.heappop(self._jobs)
            if job.work is None:
                return None
            if not job.result.set_running_or_notify_cancel():
                return last_deadline
            self._running.append(job)
        job.began_at = time.monotonic()
        token = current_interruption.set(job.interruption)
        try:
            job.result.set_result(job.work())
        except Interrupted:
            job.result.set_result(_NO_RESULT)
        except Exception as error:
            job.result.set_exception(error)
        current_interruption.reset(token)
        with self._arrived:
            self._running.remove(job)
        return job.deadline
