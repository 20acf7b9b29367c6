"""Feeds units to a native model one at a time, off the session's task."""

import asyncio
from collections.abc import Callable
from functools import partial

from antiphon.engine.config import ReplySettings
from antiphon.engine.duplex.native import NativeInput, NativeModel, NativeOutput
from antiphon.engine.jobs import Failure, Job, Jobs


class NativePump:
    """Opens a conversation at the first unit, and posts each output to the session's task."""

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
        self._units = asyncio.Queue[tuple[NativeInput, int]]()
        """Each with the epoch in which it came. Its output is dropped if that has moved on."""
        self._job: Job | None = None
        self._epoch = 0

    @property
    def waiting(self) -> int:
        return self._units.qsize()

    def submit(self, unit: NativeInput, settings: ReplySettings) -> None:
        """`settings` count only for the unit that opens a conversation."""
        self._units.put_nowait((unit, self._epoch))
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
        self._units = asyncio.Queue()

    async def _converse(self, settings: ReplySettings) -> None:
        job, units = self._job, self._units
        assert job
        opening = self._model.converse(settings.instructions, settings.speech.ref_audio)
        async with opening as conversation:
            while True:
                unit, epoch = await units.get()
                output = await self._jobs.within_deadline(conversation.step(unit))
                await job.post(partial(self._deliver, output, epoch))

    def _deliver(self, output: NativeOutput, epoch: int) -> None:
        if epoch == self._epoch:
            self._stepped(output)

    def _fail(self, failure: Failure) -> None:
        self.close()
        self._failed(failure)
