"""An event loop whose clock jumps to the next timer, so that minutes pass in milliseconds."""

import asyncio
import functools
import selectors

import anyio


class _JumpingSelector(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += timeout or 1e-7
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._jumping = _JumpingSelector()
        super().__init__(self._jumping)

    def time(self):
        return self._jumping.now

    def stall(self, seconds):
        """Time passes and nothing runs, as when the process is not scheduled."""
        self._jumping.now += seconds


class VirtualClock:
    def now(self):
        return anyio.current_time()

    def timeout(self, seconds):
        return anyio.move_on_after(seconds)


class InlineCompute:
    lanes = threads = 1
    waiting = 0

    async def run(self, job, due):
        await anyio.lowlevel.checkpoint()
        return job()

    async def run_light(self, job):
        await anyio.lowlevel.checkpoint()
        return job()


def stall(seconds):
    asyncio.get_running_loop().stall(seconds)


def on_virtual_time(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            return runner.run(test(*args, **kwargs))

    return run
