"""How other tasks open a session and use it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from antiphon.engine.clock import Clock, MonotonicClock
from antiphon.engine.config import SessionConfig
from antiphon.engine.session import outputs
from antiphon.engine.session.commands import Command
from antiphon.engine.session.parts import SessionParts
from antiphon.engine.session.runner import Runner
from antiphon.engine.stages import Stages


@asynccontextmanager
async def open_session(
    stages: Stages, config: SessionConfig, emit: outputs.Emit, clock: Clock | None = None
) -> AsyncIterator["Session"]:
    """Runs a session for as long as the context is open. `emit` must not block."""
    async with anyio.create_task_group() as tasks:
        clock = clock or MonotonicClock()
        session = Session(Runner(SessionParts(stages, config, emit, clock, tasks), tasks))
        try:
            yield session
        finally:
            session.close()


class Session:
    """What other tasks hold of a session. Closing it drops the runner, and so all its memory."""

    def __init__(self, runner: Runner) -> None:
        self._runner: Runner | None = runner

    @property
    def busy(self) -> bool:
        """Whether either side is in the middle of a turn."""
        return self._runner is not None and self._runner.busy

    @property
    def replying(self) -> bool:
        """The assistant is speaking, or is waiting for a tool so that it can."""
        return self._runner is not None and self._runner.replying

    async def submit(self, command: Command) -> None:
        """Returns once the command has taken effect, or raises Refused.

        Audio that comes faster than the stages can take it makes this wait, which is all the
        back-pressure that a sender needs.
        """
        if self._runner is None:
            raise anyio.ClosedResourceError
        await self._runner.submit(command)

    def close(self) -> None:
        """Ends all work and frees the KV cache, however long the handle itself is kept."""
        if self._runner:
            self._runner.close()
        self._runner = None
