"""Each worker's status, where the others can read it without waiting for an answer.

A limit holds across workers because each checks it and counts itself in under one lock.
"""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import anyio
import psutil

State = Literal["ok", "busy", "loading", "draining"]
STATES: tuple[State, ...] = ("ok", "busy", "loading", "draining")
"""From the fittest to take a call to the least fit."""

_POST_EVERY_S = 0.1
_ENTRY_BYTES = 1024
# How long a connection is left for a worker with fewer calls, and for one in a fitter state.
_LEAVE_TO_EMPTIER_S = 0.05
_LEAVE_TO_FITTER_S = 0.5


@dataclass(frozen=True)
class Status:
    state: State = "loading"
    calls: int = 0
    detached: int = 0
    """Those of the calls that only wait for a resume."""
    rest_requests: int = 0
    queue_depth: int = 0
    failing: Sequence[str] = ()
    connections: int = 0
    pid: int = 0


class Board:
    """The board of a lone process, which has no others to read or to tell."""

    def others(self) -> list[Status]:
        return []

    @contextmanager
    def changing(self) -> Iterator[list[Status]]:
        """Gives the others' status, which stands still in the block, and then posts its own."""
        yield []

    def post(self) -> None:
        pass


class SharedBoard(Board):
    """One small file for each worker. The kernel frees the lock of a worker that dies."""

    def __init__(self, folder: Path) -> None:
        self.status: Callable[[], Status] = Status
        """Tells this worker's status. The server sets it."""
        self.connections: Callable[[], int] = int
        self._folder = folder
        self._lock = os.open(folder / "lock", os.O_CREAT | os.O_RDWR, 0o600)
        self._path = folder / f"{os.getpid()}.status"
        with self._locked():
            self._entry = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
            self._write()
        self._left_since = 0.0
        self._left_at = 0.0

    def others(self) -> list[Status]:
        with self._locked():
            return self._read()

    @contextmanager
    def changing(self) -> Iterator[list[Status]]:
        with self._locked():
            yield self._read()
            self._write()

    def post(self) -> None:
        with self._locked():
            self._write()

    def leave(self) -> bool:
        """Returns whether this worker was the last."""
        with self._locked():
            self._path.unlink()
            return not self._read()

    async def keep_posting(self) -> None:
        """For what changes with time alone, such as whether the models are busy."""
        while True:
            self.post()
            await anyio.sleep(_POST_EVERY_S)

    def should_accept(self) -> bool:
        """Whether this worker is the one to take a waiting connection.

        Left to the kernel, the worker that wakes first takes a whole burst, and keeps those calls
        for minutes. So each leaves a connection to a better one, unless that does not take it.
        """
        own = _rank(self._own())
        best = min(map(_rank, self.others()), default=own)
        now = time.monotonic()
        if own <= best:
            self._left_at = 0.0
            return True
        if now - self._left_at > _LEAVE_TO_EMPTIER_S:
            self._left_since = now
        self._left_at = now
        patience_s = _LEAVE_TO_EMPTIER_S if own[0] == best[0] else _LEAVE_TO_FITTER_S
        return now - self._left_since > patience_s

    @contextmanager
    def _locked(self) -> Iterator[None]:
        os.lockf(self._lock, os.F_LOCK, 0)
        try:
            yield
        finally:
            os.lockf(self._lock, os.F_ULOCK, 0)

    def _own(self) -> Status:
        return replace(self.status(), connections=self.connections(), pid=os.getpid())

    def _write(self) -> None:
        # One write of a fixed size, so that a worker which is killed leaves no half of an entry.
        os.pwrite(self._entry, json.dumps(vars(self._own())).ljust(_ENTRY_BYTES).encode(), 0)

    def _read(self) -> list[Status]:
        found = []
        for path in self._folder.glob("*.status"):
            if not psutil.pid_exists(int(path.stem)):
                path.unlink()
            elif path != self._path and (entry := path.read_bytes()):
                found.append(Status(**json.loads(entry)))
        return found


def _rank(status: Status) -> tuple[int, int]:
    """Connections count too, since the newest of them have yet to become calls."""
    return STATES.index(status.state), status.calls + status.connections
