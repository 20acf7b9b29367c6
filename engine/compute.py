"""One CPU budget for all stages: a few lanes that serve the earliest deadline first.

Runtimes that each bring a thread pool fight over a small machine. Here every model call is a
short job, only `lanes` of them run at once, and the one whose result is needed soonest goes next.
"""

import asyncio
import heapq
import itertools
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, Protocol, TypeVar

import anyio.to_thread

T = TypeVar("T")

Due = Callable[[], float]
"""Tells the monotonic time by which a stage's next result is needed."""


def at_once() -> float:
    """Someone is waiting in silence."""
    return time.monotonic()


def in_background() -> float:
    """Behind all work for live calls, and in order of arrival."""
    return time.monotonic() + 3600


class Compute(Protocol):
    @property
    def lanes(self) -> int:
        """How many jobs may run at once."""

    @property
    def threads(self) -> int:
        """How many threads one job may use."""

    @property
    def waiting(self) -> int:
        """How many jobs wait for a lane."""

    async def run(self, job: Callable[[], T], due: Due) -> T:
        """Runs `job` in a lane. Cancelling drops a waiting job and abandons a running one."""

    async def run_light(self, job: Callable[[], T]) -> T:
        """Runs a job of a few milliseconds off the event loop, without waiting for a lane."""


class _Job(NamedTuple):
    deadline: float
    arrival: int
    work: Callable[[], Any] | None
    """None ends the lane that takes it."""
    result: Future[Any]


class ComputePool:
    """Owns the lanes' threads, and the jobs that wait for one."""

    def __init__(self, lanes: int = 1, threads: int = 1, follow_up_s: float = 0.008) -> None:
        self.lanes = lanes
        self.threads = threads
        self._follow_up_s = follow_up_s
        self._jobs: list[_Job] = []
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
        result: Future[T] = self._submit(due(), job)
        return await asyncio.wrap_future(result)

    async def run_light(self, job: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(job)

    def close(self) -> None:
        """Waits for running jobs, since a runtime torn down in mid-call aborts the process."""
        for _ in self._workers:
            self._submit(-math.inf, None)
        for lane in self._workers:
            lane.join(timeout=5)

    def _submit(self, deadline: float, work: Callable[[], Any] | None) -> Future[Any]:
        job = _Job(deadline, next(self._arrival), work, Future())
        with self._arrived:
            heapq.heappush(self._jobs, job)
            self._arrived.notify_all()
        return job.result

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
            return math.inf
        try:
            job.result.set_result(job.work())
        except Exception as error:
            job.result.set_exception(error)
        return job.deadline
