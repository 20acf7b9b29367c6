"""Keeps one worker process alive: starts it, loads its model, and starts it again if it dies."""

import logging
import os
import subprocess
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import Process, TaskGroup, TaskStatus

from antiphon.engine.errors import InvalidInput, SetupError, StageError
from antiphon.engine.workers.connection import Connection, WorkerError

log = logging.getLogger(__name__)

_LAUNCHER = Path(__file__).with_name("programs") / "launch.py"
_FIRST_RETRY_S = 1.0
_LONGEST_RETRY_S = 60.0


@dataclass(frozen=True)
class WorkerSpec:
    name: str
    python: str
    program: str
    """A module: one of `programs`, with a leading dot, or any that `python` can import."""
    load: dict[str, Any]
    start_timeout_s: float
    timeout_s: float
    """How long a request may go without a result before the worker counts as hung."""
    if_incomplete: str = "install what it lacks"
    if_full: str = "free some memory"
    variables: Mapping[str, str] = field(default_factory=dict)


@asynccontextmanager
async def open_worker(spec: WorkerSpec) -> AsyncIterator["Worker"]:
    """A worker whose model is loaded, or SetupError."""
    worker = Worker(spec)
    async with background() as tasks:
        await tasks.start(worker.supervise)
        yield worker


class Worker:
    """Owns one worker process, and starts it again if it has died."""

    def __init__(self, spec: WorkerSpec) -> None:
        self.facts: dict[str, Any] = {}
        """What the program said about its model when it had loaded."""
        self._spec = spec
        self._connection: Connection | None = None
        self._down = False
        self._news = anyio.Event()

    @property
    def alive(self) -> bool:
        return self._connection is not None and not self._connection.lost.is_set()

    async def connect(self) -> Connection:
        """The live process, waited for if it is starting. State dies with its connection."""
        while not (self._connection and self.alive):
            if self._down:
                raise StageError(f"the {self._spec.name} worker is down; see the server's log")
            await self._news.wait()
        return self._connection

    async def supervise(self, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        retry_s = _FIRST_RETRY_S
        while True:
            try:
                async with self._started() as connection:
                    if self._connection is None:
                        task_status.started()
                    self._connection = connection
                    retry_s = _FIRST_RETRY_S
                    self._announce(down=False)
                    await connection.lost.wait()
                log.error("the %s worker crashed or hung; starting it again", self._spec.name)
            except SetupError as error:
                if self._connection is None:
                    raise
                log.error("%s; trying again in %g s", error, retry_s)
                self._announce(down=True)
                await anyio.sleep(retry_s)
                retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    def _announce(self, down: bool) -> None:
        self._down = down
        self._news.set()
        self._news = anyio.Event()

    @asynccontextmanager
    async def _started(self) -> AsyncIterator[Connection]:
        spec = self._spec
        async with _spawned(spec) as process, background() as tasks:
            connection = Connection(spec.name, process, spec.timeout_s)
            tasks.start_soon(connection.run)
            try:
                loaded = await connection.call("load", spec.load, timeout_s=spec.start_timeout_s)
            except (WorkerError, InvalidInput) as error:
                raise SetupError(f"cannot start {spec.name}: {_cause(spec, error)}") from error
            self.facts = loaded.fields
            yield connection


def _cause(spec: WorkerSpec, error: WorkerError | InvalidInput) -> str:
    if isinstance(error, InvalidInput):
        return str(error)
    detail = error.detail.strip().partition("\n")[0][:500]
    if error.out_of_memory:
        return f"out of memory ({detail}); {spec.if_full}"
    if detail.startswith(("ModuleNotFoundError", "ImportError")):
        return f"{detail} (under {spec.python}); {spec.if_incomplete}"
    if detail.startswith("gave no result"):
        return f"it {detail}; raise --worker-start-timeout-s"
    return detail


@asynccontextmanager
async def _spawned(spec: WorkerSpec) -> AsyncIterator[Process]:
    # The server's own variables may hold its keys, which no model's code needs.
    variables = {k: v for k, v in os.environ.items() if not k.startswith("ANTIPHON_")}
    try:
        process = await anyio.open_process(
            [spec.python, "-u", str(_LAUNCHER), spec.program],
            env={**variables, **spec.variables},
            # Ctrl-C is for the server, which still needs its workers to finish the turns under way.
            start_new_session=True,
            # The same on Windows, which has process groups and no sessions.
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
    except OSError as error:
        raise SetupError(
            f"cannot start {spec.name} with {spec.python} ({error.strerror}); {spec.if_incomplete}"
        ) from error
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        # Its memory must be free before a successor loads.
        with anyio.move_on_after(30, shield=True):
            await process.aclose()


@asynccontextmanager
async def background() -> AsyncIterator[TaskGroup]:
    """Tasks that end with the block, which raises a lone error as itself and not in a group."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
            tasks.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        if len(group.exceptions) == 1:
            raise group.exceptions[0] from group.exceptions[0].__cause__
        raise
