import asyncio
import threading

import pytest

from antiphon.engine.compute import ComputePool, at_once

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
