"""Steps of several calls that share a pass of one model."""

import asyncio
import threading
import time
from types import SimpleNamespace

import pytest

from antiphon.engine.compute import ComputePool, at_once
from antiphon.engine.compute import pool as pool_module
from antiphon.engine.compute.interruption import Interrupted, interruptible
from antiphon.engine.compute.load import Load, current_share
from antiphon.engine.compute.pool import run_step
from antiphon.engine.compute.priority import Priority, RankedDue, Urgency
from tests.doubles.virtual_time import InlineCompute

pytestmark = pytest.mark.anyio


class Doubler:
    def __init__(self, failures=()):
        self.batches, self.failures = [], list(failures)

    def fits(self, steps):
        return len(steps) <= 3

    def size(self, step):
        return step

    def run(self, steps):
        self.batches.append(list(steps))
        if self.failures:
            raise self.failures.pop()
        return [2 * step for step in steps]


class HeldDoubler(Doubler):
    """Stays in its pass until it is released or stopped."""

    def __init__(self):
        super().__init__()
        self.begun, self.released, self.stopped = threading.Event(), threading.Event(), False

    def stop(self):
        self.stopped = True
        self.released.set()

    def run(self, steps):
        with interruptible(self.stop):
            self.begun.set()
            self.released.wait(10)
            return super().run(steps)


@pytest.fixture
def pool():
    pool = ComputePool()
    yield pool
    pool.close()


def due_at(step):
    """Each step is its own deadline, and those from 20 on can wait."""
    return RankedDue(lambda: Urgency(Priority.ANSWER if step < 20 else Priority.SPARE, step))


async def submitting(pool, model, steps, cancelled=(), shares=None):
    """Holds the lane until all the steps wait."""

    async def submit(step):
        current_share.set(shares and shares[step])
        return await run_step(pool, model, step, due_at(step))

    gate = threading.Event()
    blocker = asyncio.create_task(pool.run(gate.wait, lambda: 0))
    tasks = {step: asyncio.create_task(submit(step)) for step in steps}
    await asyncio.sleep(0)
    for step in cancelled:
        tasks[step].cancel()
        await asyncio.wait([tasks.pop(step)])
    gate.set()
    await blocker
    return list(tasks.values())


async def test_a_batch_takes_the_earliest_steps_that_fit_and_each_gets_its_own_result(pool):
    results = await asyncio.gather(*await submitting(pool, model := Doubler(), [1, 4, 3, 2]))
    assert results == [2, 8, 6, 4] and model.batches == [[1, 2, 3], [4]]


async def test_work_that_can_wait_stays_out_of_an_urgent_batch(pool):
    await asyncio.gather(*await submitting(pool, model := Doubler(), [1, 20, 2, 21]))
    assert model.batches == [[1, 2], [20, 21]]


async def test_a_cancelled_step_never_runs_and_the_others_do(pool):
    others = await submitting(pool, model := Doubler(), [1, 2, 3], cancelled=[1])
    assert await asyncio.gather(*others) == [4, 6] and model.batches == [[2, 3]]


async def test_an_interrupted_batch_is_run_again(pool):
    steps = await submitting(pool, model := Doubler([Interrupted()]), [1, 2])
    results = await asyncio.gather(*steps)
    assert results == [2, 4] and model.batches[0] == [1, 2] and len(model.batches) > 1


async def test_a_failure_reaches_its_batch_alone(pool):
    steps = await submitting(pool, Doubler([ValueError()]), [1, 2, 20])
    results = await asyncio.gather(*steps, return_exceptions=True)
    assert list(map(type, results)) == [ValueError, ValueError, int]


async def test_a_cancelled_step_does_not_stop_the_pass_that_it_shares(pool):
    first, second = await submitting(pool, model := HeldDoubler(), [1, 2])
    await asyncio.to_thread(model.begun.wait)
    first.cancel()
    await asyncio.wait([first])
    model.released.set()
    assert await second == 4 and model.batches == [[1, 2]] and not model.stopped


async def test_a_pass_stops_once_all_its_steps_are_cancelled(pool):
    steps = await submitting(pool, model := HeldDoubler(), [1, 2])
    await asyncio.to_thread(model.begun.wait)
    for step in steps:
        step.cancel()
    await asyncio.wait(steps)
    assert model.stopped


async def test_each_call_is_charged_its_own_part_of_a_pass(pool, monkeypatch):
    clock = SimpleNamespace(at=time.monotonic(), monotonic=lambda: clock.at)
    monkeypatch.setattr(pool_module, "time", clock)
    load = Load(now=lambda: 0)
    shares = {1: load.join(), 3: load.join()}
    steps = await submitting(pool, model := HeldDoubler(), [1, 3], shares=shares)
    await asyncio.to_thread(model.begun.wait)
    clock.at += 2
    model.released.set()
    await asyncio.gather(*steps)
    assert [share.needed_s for share in shares.values()] == pytest.approx([0.5, 1.5])


async def test_two_replies_that_are_out_of_step_come_to_share_their_passes():
    pool, model = ComputePool(follow_up_s=5), HeldDoubler()

    async def reply(step, tokens):
        for _ in range(tokens):
            await run_step(pool, model, step, due_at(step))

    first = asyncio.create_task(reply(2, tokens=4))
    await asyncio.to_thread(model.begun.wait)
    second = asyncio.create_task(reply(1, tokens=3))
    await asyncio.sleep(0)
    model.released.set()
    await asyncio.gather(first, second)
    pool.close()
    assert model.batches == [[2], [1, 2], [1, 2], [1, 2]]


async def test_any_other_compute_runs_a_step_alone():
    assert await run_step(InlineCompute(), Doubler(), 2, at_once) == 4
