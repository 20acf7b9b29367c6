"""A queue that one task fills and another reads with `async for`."""

import asyncio
from collections import deque
from typing import Generic, Self, TypeVar

Value = TypeVar("Value")


class Inbox(Generic[Value]):
    """Holds the newest `size` values, so an inbox that nobody reads does not grow."""

    def __init__(self, size: int) -> None:
        self._values: deque[Value] = deque(maxlen=size)
        self._changed = asyncio.Event()
        self._closed = False
        self._error: Exception | None = None

    def put(self, value: Value) -> None:
        self._values.append(value)
        self._changed.set()

    def close(self, error: Exception | None = None) -> None:
        """The reader gets what is left, and then the error."""
        self._closed, self._error = True, error
        self._changed.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Value:
        while not self._values:
            if self._closed:
                raise self._error or StopAsyncIteration
            self._changed.clear()
            await self._changed.wait()
        return self._values.popleft()
