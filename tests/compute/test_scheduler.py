import asyncio

import pytest

from antiphon.engine.compute.interruption import Interrupted
from antiphon.engine.compute.scheduler import Scheduler
from tests.doubles.virtual_time import InlineCompute

pytestmark = pytest.mark.anyio


class Doubler:
    def __init__(self, failures=()):
        self.batches, self.failures = [], list(failures)

    def fits(self, steps):
        return len(steps) <= 3

    def run(self, steps):
        self.batches.append(list(steps))
        if self.failures:
            raise self.failures.pop()
        return [2 * step for step in steps]


def submitting(model, deadlines):
    """Each step is its own deadline."""
    scheduler = Scheduler(model, InlineCompute())
    return [asyncio.create_task(scheduler.submit(at, lambda at=at: at)) for at in deadlines]


async def test_a_batch_takes_the_earliest_steps_that_fit_and_each_gets_its_own_result():
    results = await asyncio.gather(*submitting(model := Doubler(), [1, 4, 3, 2]))
    assert results == [2, 8, 6, 4] and model.batches == [[1, 2, 3], [4]]


async def test_work_that_can_wait_stays_out_of_an_urgent_batch():
    await asyncio.gather(*submitting(model := Doubler(), [1, 20, 2, 21]))
    assert model.batches == [[1, 2], [20, 21]]


async def test_a_cancelled_step_never_runs_and_the_others_do():
    first, *others = submitting(model := Doubler(), [1, 2, 3])
    await asyncio.sleep(0)
    first.cancel()
    assert await asyncio.gather(*others) == [4, 6] and model.batches == [[2, 3]]


async def test_an_interrupted_batch_is_run_again():
    results = await asyncio.gather(*submitting(model := Doubler([Interrupted()]), [1, 2]))
    assert results == [2, 4] and model.batches[0] == [1, 2] and len(model.batches) > 1


async def test_a_failure_reaches_its_batch_alone():
    steps = submitting(Doubler([ValueError()]), [1, 2, 20])
    results = await asyncio.gather(*steps, return_exceptions=True)
    assert list(map(type, results)) == [ValueError, ValueError, int]
