"""What a stage needs to know of the CPU budget."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from antiphon.engine.compute.priority import Due

T = TypeVar("T")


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
