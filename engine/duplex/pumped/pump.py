"""Feeds units to a native model one at a time, off the session's task."""

from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

import anyio

from antiphon.engine.config import ReplySettings
from antiphon.engine.duplex.native import NativeInput, NativeModel, NativeOutput
from antiphon.engine.jobs import Failure, Job, Jobs


@dataclass(frozen=True)
class _Waiting:
    unit: NativeInput
    epoch: int
    """The unit's output is dropped if the pump's epoch has moved on."""


class NativePump:
    """Owns the conversation with the model, and the units that wait for it."""

    def __init__(
        self,
        model: NativeModel,
        jobs: Jobs,
        stepped: Callable[[NativeOutput], None],
        failed: Callable[[Failure], None],
    ) -> None:
        self._model = model
        self._jobs = jobs
        self._stepped = stepped
        self._failed = failed
        self._units: deque[_Waiting] = deque()
        self._news = anyio.Event()
        self._job: Job | None = None
        self._epoch = 0

    @property
    def waiting(self) -> int:
        return len(self._units)

    def submit(self, unit: NativeInput, settings: ReplySettings) -> None:
        """`settings` count only for the unit that opens a conversation."""
        self._units.append(_Waiting(unit, self._epoch))
        self._news.set()
        if self._job is None:
            work = partial(self._converse, settings)
            self._job = self._jobs.start("duplex", work, failed=self._fail, timed=False)

    def ignore_pending_output(self) -> None:
        """The model still hears the units so far, but what it says to them is dropped."""
        self._epoch += 1

    def close(self) -> None:
        if self._job:
            self._job.cancel()
        self._job = None
        self._units.clear()

    async def _converse(self, settings: ReplySettings) -> None:
        job = self._job
        assert job
        async with AsyncExitStack() as stack:
            opening = self._model.converse(settings.instructions, settings.speech.ref_audio)
            conversation = await stack.enter_async_context(opening)
            while True:
                while not self._units:
                    self._news = anyio.Event()
                    await self._news.wait()
                waiting = self._units.popleft()
                output = await self._jobs.within_deadline(conversation.step(waiting.unit))
                await job.post(partial(self._deliver, output, waiting.epoch))

    def _deliver(self, output: NativeOutput, epoch: int) -> None:
        if epoch == self._epoch:
            self._stepped(output)

    def _fail(self, failure: Failure) -> None:
        self.close()
        self._failed(failure)
