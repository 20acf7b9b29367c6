"""What a stage needs to know of the CPU budget."""

import time
from collections.abc import Callable
from typing import Protocol, TypeVar

T = TypeVar("T")

Due = Callable[[], float]
"""Tells the monotonic time by which a stage's next result is needed."""

SPARE_AFTER_S = 5.0
"""Work that is due later than this only fills spare time: nobody is waiting for it."""
BACKGROUND_S = 3600.0


def at_once() -> float:
    """Someone is waiting in silence."""
    return time.monotonic()


def in_background() -> float:
    """Behind all work for live calls, and in order of arrival."""
    return time.monotonic() + BACKGROUND_S


class Compute(Protocol):
    @property
    def lanes(self) -> int:
        """How many jobs may run at once."""

    @property
    def threads(self) -> int:
        """How many threads one job may use."""

    @property
    def waiting(self) -> int:
        """How many jobs wait for a lane."""

    async def run(self, job: Callable[[], T], due: Due) -> T:
        """Runs `job` in a lane. Cancelling drops a waiting job and abandons a running one."""

    async def run_light(self, job: Callable[[], T]) -> T:
        """Runs a job of a few milliseconds off the event loop, without waiting for a lane."""
