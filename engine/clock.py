"""Time as the engine sees it. Injected, so that conversations can run on virtual time."""

import time
from typing import Protocol

import anyio


class Clock(Protocol):
    def now(self) -> float:
        """Monotonic seconds."""

    def timeout(self, seconds: float) -> anyio.CancelScope:
        """A scope that cancels its body after `seconds`, which may be infinite."""


class MonotonicClock:
    def now(self) -> float:
        return time.monotonic()

    def timeout(self, seconds: float) -> anyio.CancelScope:
        return anyio.move_on_after(seconds)
