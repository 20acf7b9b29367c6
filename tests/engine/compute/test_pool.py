import asyncio
import threading
import time

import pytest

from antiphon.engine.compute import ComputePool, at_once, in_background
from antiphon.engine.compute.interruption import interruptible
from antiphon.engine.compute.load import Load, current_share
from antiphon.engine.compute.priority import Priority, RankedDue, Urgency, speculatively

pytestmark = pytest.mark.anyio


@pytest.fixture
def pool():
    pool = ComputePool(lanes=1)
    yield pool
    pool.close()


async def test_the_earliest_deadline_goes_first_and_a_cancelled_job_never_runs(pool):
    gate, ran = threading.Event(), []
    blocker = asyncio.create_task(pool.run(gate.wait, lambda: 0))
    jobs = {
        due: asyncio.create_task(pool.run(lambda due=due: ran.append(due), lambda due=due: due))
        for due in (3, 1, 4, 2)
    }
    await asyncio.sleep(0)
    jobs[2].cancel()
    await asyncio.wait([jobs[2]])
    gate.set()
    await asyncio.wait([blocker, *jobs.values()])
    assert ran == [1, 3, 4]


async def test_a_job_that_raises_does_not_end_its_lane(pool):
    with pytest.raises(ZeroDivisionError):
        await pool.run(lambda: 1 / 0, at_once)
    assert await pool.run(threading.current_thread, at_once) is not threading.current_thread()


async def test_work_that_can_wait_does_not_get_between_the_steps_of_urgent_work():
    pool, gate, ran = ComputePool(follow_up_s=2), threading.Event(), []

    async def chain(name, due):
        await pool.run(gate.wait, lambda: due)
        for _ in range(3):
            await pool.run(lambda: ran.append(name), lambda: due)

    urgent = asyncio.create_task(chain("urgent", 1))
    spare = asyncio.create_task(pool.run(lambda: ran.append("spare"), lambda: 2))
    await asyncio.sleep(0)
    gate.set()
    await asyncio.gather(urgent, spare)
    pool.close()
    assert ran == ["urgent"] * 3 + ["spare"]


class LongJob:
    """Runs until it is stopped, and is quick the second time."""

    def __init__(self, ran):
        self.ran, self.begun, self.stopped = ran, threading.Event(), threading.Event()

    def __call__(self):
        if not self.begun.is_set():
            with interruptible(self.stopped.set):
                self.begun.set()
                self.stopped.wait(10)
                raise RuntimeError("terminated")
        self.ran.append("long")
        return "whole"


async def test_spare_work_gives_up_its_lane_to_urgent_work_and_is_run_again(pool):
    job = LongJob(ran := [])
    spare = asyncio.create_task(pool.run(job, in_background))
    await asyncio.to_thread(job.begun.wait)
    await pool.run(lambda: ran.append("urgent"), at_once)
    assert await spare == "whole" and ran == ["urgent", "long"]


def ranked(priority, within_s=0):
    return RankedDue(lambda: Urgency(priority, time.monotonic() + within_s))


@pytest.mark.parametrize(
    ("running_due", "arriving_due"),
    [
        (ranked(Priority.ONGOING, 1), at_once),
        (ranked(Priority.DRAFT), ranked(Priority.RUNNING_DRY)),
        (ranked(Priority.SPARE, 100), ranked(Priority.ONGOING, 2)),
    ],
)
async def test_work_is_not_thrown_away_if_it_is_needed_or_the_other_can_wait(
    pool, running_due, arriving_due
):
    job = LongJob([])
    running = asyncio.create_task(pool.run(job, running_due))
    await asyncio.to_thread(job.begun.wait)
    arriving = asyncio.create_task(pool.run(list, arriving_due))
    await asyncio.sleep(0)
    assert pool.waiting == 1 and not job.stopped.is_set()
    running.cancel()
    await arriving
    assert job.stopped.is_set() and not job.ran


async def test_a_greedy_call_goes_behind_even_the_spare_work_of_others(pool):
    gate, ran, share = threading.Event(), [], Load().join()
    share.used(8, spare=False)

    async def greedy():
        current_share.set(share)
        await pool.run(lambda: ran.append("greedy"), at_once)

    spare = pool.run(lambda: ran.append("spare"), speculatively)
    jobs = asyncio.gather(pool.run(gate.wait, lambda: 0), greedy(), spare)
    await asyncio.sleep(0)
    gate.set()
    await jobs
    assert ran == ["spare", "greedy"]


async def order_of(pool, dues, meanwhile=lambda: None):
    """The names of jobs that all waited for the lane at once, in the order in which they ran."""
    gate, begun, ran = threading.Event(), threading.Event(), []
    jobs = [asyncio.create_task(pool.run(lambda: (begun.set(), gate.wait()), at_once))]
    await asyncio.to_thread(begun.wait)
    for name, due in dues.items():
        jobs.append(asyncio.create_task(pool.run(lambda name=name: ran.append(name), due)))
        await asyncio.sleep(0)
        meanwhile()
    gate.set()
    await asyncio.gather(*jobs)
    return ran


async def test_priority_comes_before_any_deadline(pool):
    dues = {each: ranked(each, -100 * each) for each in reversed(Priority)}
    assert await order_of(pool, dues) == list(Priority)


async def test_a_bare_callable_means_that_a_caller_waits(pool):
    dues = {
        "draft": ranked(Priority.DRAFT),
        "bare": lambda: time.monotonic() + 9999,
        "dry": ranked(Priority.RUNNING_DRY),
    }
    assert await order_of(pool, dues) == ["dry", "bare", "draft"]


async def test_a_job_that_grows_urgent_while_it_waits_moves_up(pool):
    priorities = [Priority.DRAFT]
    dues = {"taken": RankedDue(lambda: Urgency(priorities[-1], 0)), "later": at_once}
    ran = await order_of(pool, dues, lambda: priorities.append(Priority.ANSWER))
    assert ran == ["taken", "later"]


async def test_an_answer_that_has_taken_long_gives_way_to_a_later_one(pool):
    gate, ran = threading.Event(), []
    long, fresh = (load := Load()).join(), load.join()
    long.used(2, spare=False, answer=True)

    async def answer(share):
        current_share.set(share)
        await pool.run(lambda: ran.append(share), at_once)

    blocker = asyncio.create_task(pool.run(gate.wait, lambda: 0))
    answers = [asyncio.create_task(answer(share)) for share in (long, fresh)]
    await asyncio.sleep(0)
    gate.set()
    await asyncio.wait([blocker, *answers])
    assert ran == [fresh, long]
