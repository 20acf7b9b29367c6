"""Runs jobs on a few threads, the lanes, with the most urgent first.

All jobs wait in one list. A free lane takes the most urgent. If that is a step of a model that can
batch, the lane takes other calls' steps along: a small model spends most of a pass fetching its
weights, so a second call's token in the same pass costs a tenth of the first.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import anyio.to_thread

from antiphon.engine.compute.base import Compute
from antiphon.engine.compute.interruption import Interrupted, Interruption, current_interruption
from antiphon.engine.compute.load import current_share
from antiphon.engine.compute.priority import (
    Due,
    Priority,
    RankedDue,
    Urgency,
    stepped_back,
    urgency_of,
)

T = TypeVar("T")
Step = TypeVar("Step", contravariant=True)
Result = TypeVar("Result", covariant=True)

_PREEMPTS_WITHIN_S = 0.5
"""A new job may interrupt a less urgent one, whose work is lost, only if it is due this soon."""
_INTERRUPTED = object()


class BatchModel(Protocol[Step, Result]):
    """A model that runs steps of several calls in one pass. A step is one call's input to it."""

    def fits(self, steps: Sequence[Step]) -> bool:
        """Whether these can run together. A step alone always can."""

    def size(self, step: Step) -> int:
        """The step's weight, at least 1, when the time of a pass is divided among its calls."""

    def run(self, steps: Sequence[Step]) -> Sequence[Result]:
        """One result for each step. Blocks."""


async def run_step(compute: Compute, model: BatchModel[Step, T], step: Step, due: Due) -> T:
    """Runs one step of a model. The pool may batch it, and any other `Compute` runs it alone."""
    if isinstance(compute, ComputePool):
        result: T = await compute.submit(model, step, due)
        return result
    return await compute.run(lambda: model.run([step])[0], due)


@dataclass(eq=False)
class _Job:
    model: BatchModel[Any, Any] | None
    """None if `step` is a function to call."""
    step: Any
    due: Due
    urgency: Urgency
    greedy: bool
    instead_of_answer: Urgency | None
    """Takes the place of an answer's urgency, if the call's answer has already taken long."""
    result: Future[Any] = field(default_factory=Future)
    abandoned: bool = False
    began_at: float | None = None
    part: float = 1.0
    """The fraction of its pass that its call is charged for."""

    @property
    def rank(self) -> Urgency:
        """The job's place in the queue. A greedy call's jobs queue as bulk work does."""
        if self.greedy:
            return self.urgency.as_bulk()
        is_answer = self.urgency.priority is Priority.ANSWER
        return self.instead_of_answer if is_answer and self.instead_of_answer else self.urgency

    @property
    def tier(self) -> tuple[bool, Priority]:
        """Says which jobs share a pass (equal tiers), and which may be pre-empted (a later tier).

        The priorities from RUNNING_DRY to ONGOING are one tier, since a caller needs all that work.
        """
        return self.greedy, max(self.urgency.priority, Priority.ONGOING)

    def batches_with(self, other: "_Job") -> bool:
        return self.model is not None and self.model is other.model and self.tier == other.tier


class ComputePool:
    """The server's `Compute`. The event loop queues jobs, and each lane picks its own batches."""

    def __init__(self, lanes: int = 1, threads: int = 1, follow_up_s: float = 0.008) -> None:
        self.lanes = lanes
        self.threads = threads
        self._follow_up_s = follow_up_s
        self._changed = threading.Condition()
        """Guards the next four fields."""
        self._waiting: list[_Job] = []
        self._running: dict[Interruption, list[_Job]] = {}
        self._submitted = 0
        self._closed = False
        self._workers = [
            threading.Thread(target=self._serve, name=f"antiphon-lane-{lane}", daemon=True)
            for lane in range(lanes)
        ]
        for lane in self._workers:
            lane.start()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    async def run(self, job: Callable[[], T], due: Due) -> T:
        result: T = await self.submit(None, job, due)
        return result

    async def run_light(self, job: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(job)

    async def submit(self, model: BatchModel[Any, Any] | None, step: Any, due: Due) -> Any:
        """Runs a job, a second time if it is pre-empted, and charges it to the current call."""
        share = current_share.get()
        while True:
            instead = stepped_back(time.monotonic()) if share and share.long_answer else None
            job = _Job(model, step, due, urgency_of(due), bool(share and share.greedy), instead)
            self._enqueue(job)
            try:
                if (result := await asyncio.wrap_future(job.result)) is not _INTERRUPTED:
                    return result
            except asyncio.CancelledError:
                self._abandon(job)
                raise
            finally:
                if share and job.began_at is not None:
                    lane_s = (time.monotonic() - job.began_at) * job.part
                    priority = job.urgency.priority
                    share.used(lane_s, priority >= Priority.SPARE, priority is Priority.ANSWER)

    def close(self) -> None:
        """Waits for running jobs, since a runtime torn down in mid-call aborts the process."""
        with self._changed:
            self._closed = True
            for interruption in self._running:
                interruption.request()
            self._changed.notify_all()
        for lane in self._workers:
            lane.join(timeout=5)

    def _enqueue(self, job: _Job) -> None:
        with self._changed:
            # A job may have grown urgent while it waited, as when its draft became the answer.
            for other in self._waiting:
                if isinstance(other.due, RankedDue):
                    other.urgency = min(other.urgency, other.due.urgency())
            self._waiting.append(job)
            self._submitted += 1
            pressing = job.urgency.deadline < time.monotonic() + _PREEMPTS_WITHIN_S
            if pressing and len(self._running) == self.lanes:
                interruption, batch = max(self._running.items(), key=lambda run: run[1][0].tier)
                if batch[0].tier > job.tier:
                    interruption.request()
        if job.model:
            # Steps that are submitted in the same turn of the event loop get to share a pass.
            asyncio.get_running_loop().call_soon(self._wake)
        else:
            self._wake()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _abandon(self, job: _Job) -> None:
        """Drops a waiting job. A pass is stopped only when none of its jobs is wanted any more."""
        with self._changed:
            job.abandoned = True
            if job in self._waiting:
                self._waiting.remove(job)
            for interruption, batch in self._running.items():
                if all(each.abandoned for each in batch):
                    interruption.request()

    # In a lane.

    def _serve(self) -> None:
        while not self._closed:
            self._serve_one()

    def _serve_one(self) -> None:
        # This is a function of its own so that its locals, a caller's data, are freed after it.
        current_interruption.set(interruption := Interruption())
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            if self._closed or not (batch := self._take_batch()):
                return
            self._running[interruption] = batch
        first = batch[0]
        outcome = _run(first.model, [job.step for job in batch])
        with self._changed:
            del self._running[interruption]
            all_back = self._submitted + sum(not job.abandoned for job in batch)
            for index, job in enumerate(batch):
                if isinstance(outcome, Exception):
                    job.result.set_exception(outcome)
                else:
                    job.result.set_result(outcome[index])
            # A reply is a chain of jobs, each submitted a moment after the last one ends. Without
            # this wait, less urgent work would slip in after every token, and two replies would
            # take turns where they could share passes.
            self._changed.wait_for(
                lambda: self._submitted >= all_back or self._must_go_on(first), self._follow_up_s
            )

    def _must_go_on(self, last: _Job) -> bool:
        """Whether a job waits that is as urgent as `last`, and could not share its next pass."""
        others = (job for job in self._waiting if not job.batches_with(last))
        return self._closed or any(job.rank <= last.rank for job in others)

    def _take_batch(self) -> list[_Job]:
        """Takes the most urgent job, and every step of the same model and tier that fits."""
        batch: list[_Job] = []
        for job in sorted(self._waiting, key=lambda job: job.rank):
            steps = [each.step for each in (*batch, job)]
            if not batch or (job.model and job.batches_with(batch[0]) and job.model.fits(steps)):
                self._waiting.remove(job)
                if job.result.set_running_or_notify_cancel():
                    batch.append(job)
        sizes = [job.model.size(job.step) if job.model else 1 for job in batch]
        for job, size in zip(batch, sizes, strict=True):
            job.began_at, job.part = time.monotonic(), size / sum(sizes)
        return batch


def _run(model: BatchModel[Any, Any] | None, steps: list[Any]) -> Sequence[Any] | Exception:
    try:
        return model.run(steps) if model else [steps[0]()]
    except Interrupted:
        return [_INTERRUPTED] * len(steps)
    except Exception as error:
        return error
