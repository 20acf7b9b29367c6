"""Lends the parts of a model that can serve only one call at a time, such as a batch's slots."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Generic, TypeVar

import anyio

from antiphon.engine.errors import StageError

T = TypeVar("T")

_HANDOVER_S = 1.0
"""A call that has just ended, or is changing its instructions, gives its part back within this."""


class Lender(Generic[T]):
    def __init__(self, parts: Iterable[T], if_none_free: str) -> None:
        self._free = list(parts)
        self._vacancies = anyio.Semaphore(len(self._free))
        self._if_none_free = if_none_free

    @asynccontextmanager
    async def borrow(self, prefer: Callable[[T], bool] = lambda _: True) -> AsyncIterator[T]:
        with anyio.move_on_after(_HANDOVER_S) as wait:
            await self._vacancies.acquire()
        if wait.cancelled_caught:
            raise StageError(self._if_none_free)
        part = max(self._free, key=prefer)
        self._free.remove(part)
        try:
            yield part
        finally:
            self._free.append(part)
            self._vacancies.release()
