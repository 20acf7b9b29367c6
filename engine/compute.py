"""One CPU budget for all stages: a few lanes that serve the earliest deadline first.

Runtimes that each bring a thread pool fight over a small machine. Here every model call is a
short job, only `lanes` of them run at once, and the one whose result is needed soonest goes next.
"""

import asyncio
import itertools
import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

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


class ComputePool:
    def __init__(self, lanes: int = 1, threads: int = 1) -> None:
        self.lanes, self.threads = lanes, threads
        self._jobs: queue.PriorityQueue[tuple[float, int, Callable[[], Any] | None, Future[Any]]]
        self._jobs = queue.PriorityQueue()
        self._arrival = itertools.count()
        self._workers = [
            threading.Thread(target=self._serve, name=f"antiphon-lane-{lane}", daemon=True)
            for lane in range(lanes)
        ]
        for lane in self._workers:
            lane.start()

    @property
    def waiting(self) -> int:
        return self._jobs.qsize()

    async def run(self, job: Callable[[], T], due: Due) -> T:
        result: Future[T] = Future()
        self._jobs.put((due(), next(self._arrival), job, result))
        return await asyncio.wrap_future(result)

    async def run_light(self, job: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(job)

    def close(self) -> None:
        """Waits for running jobs, since a runtime torn down in mid-call aborts the process."""
        for _ in self._workers:
            self._jobs.put((-math.inf, next(self._arrival), None, Future()))
        for lane in self._workers:
            lane.join(timeout=5)

    def _serve(self) -> None:
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        # A frame of its own, so an idle lane keeps no reference to the last caller's data.
        _, _, job, result = self._jobs.get()
        if job is None:
            return False
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(job())
            except Exception as error:
                result.set_exception(error)
        return True
