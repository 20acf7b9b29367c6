"""Runs the pending steps of all calls through one model, several at a time.

A small model's step is spent mostly on fetching its weights from memory, so a second call's token
in the same pass costs a tenth of the first. Each step asks for a lane by its own deadline, and the
one that gets a lane takes along the others that fit.
"""

import asyncio
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, Protocol, TypeVar

from antiphon.engine.compute.base import SPARE_AFTER_S, Compute, Due
from antiphon.engine.compute.interruption import Interrupted
from antiphon.engine.compute.load import fair_deadline

Step = TypeVar("Step")
Result = TypeVar("Result")
_StepIn = TypeVar("_StepIn", contravariant=True)
_ResultOut = TypeVar("_ResultOut", covariant=True)


class BatchModel(Protocol[_StepIn, _ResultOut]):
    def fits(self, steps: Sequence[_StepIn]) -> bool:
        """Whether these can run together. A step alone always can."""

    def run(self, steps: Sequence[_StepIn]) -> Sequence[_ResultOut]:
        """One result for each step. Blocks."""


@dataclass(eq=False)
class _Pending(Generic[Step, Result]):
    step: Step
    deadline: float
    outcome: Future[Sequence[Result]] = field(default_factory=Future)
    """Its one result, or none if the batch was interrupted."""


class Scheduler(Generic[Step, Result]):
    """Owns the steps that wait for one model."""

    def __init__(
        self, model: BatchModel[Step, Result], compute: Compute, regroup_s: float = 0.004
    ) -> None:
        self._model = model
        self._compute = compute
        self._regroup_s = regroup_s
        self._pending: list[_Pending[Step, Result]] = []
        self._changed = threading.Condition()
        self._expected = 0
        """How many of the last batch's callers have yet to come back with their next step."""
        self._expected_until = 0.0

    async def submit(self, step: Step, due: Due) -> Result:
        while not (results := await self._attempt(step, due)):
            pass
        return results[0]

    async def _attempt(self, step: Step, due: Due) -> Sequence[Result]:
        pending = _Pending[Step, Result](step, fair_deadline(due()))
        with self._changed:
            self._pending.append(pending)
            self._expected -= 1
            self._changed.notify_all()
        lane = asyncio.ensure_future(self._compute.run(partial(self._lead, pending), due))
        try:
            return await asyncio.wrap_future(pending.outcome)
        finally:
            lane.cancel()
            with self._changed:
                if pending in self._pending:
                    self._pending.remove(pending)

    # In a lane.

    def _lead(self, leader: _Pending[Step, Result]) -> None:
        if not (batch := self._take_batch(leader)):
            return
        try:
            outcomes = [[result] for result in self._model.run([each.step for each in batch])]
        except Interrupted:
            outcomes = [[] for _ in batch]
        except Exception as error:
            for each in batch:
                each.outcome.set_exception(error)
            return
        with self._changed:
            self._expected = len(batch)
            self._expected_until = time.monotonic() + self._regroup_s
        for each, outcome in zip(batch, outcomes, strict=True):
            each.outcome.set_result(outcome)

    def _take_batch(self, leader: _Pending[Step, Result]) -> list[_Pending[Step, Result]]:
        with self._changed:
            # Two replies that once fell out of step would otherwise take turns for ever.
            patience_s = self._expected_until - time.monotonic()
            self._changed.wait_for(lambda: self._expected <= 0, max(0.0, patience_s))
            if leader not in self._pending:
                return []
            batch = [leader]
            for other in sorted(self._pending, key=lambda each: each.deadline):
                # Work that can wait would slow an urgent batch, and urgent work must not be put
                # into a batch that may be interrupted.
                as_urgent = abs(other.deadline - leader.deadline) < SPARE_AFTER_S
                steps = [each.step for each in (*batch, other)]
                if other is not leader and as_urgent and self._model.fits(steps):
                    batch.append(other)
            for each in batch:
                self._pending.remove(each)
        return [each for each in batch if each.outcome.set_running_or_notify_cancel()]
