"""Time as the engine sees it. Injected, so that conversations can run on virtual time."""

from typing import Protocol

import anyio


class Clock(Protocol):
    def now(self) -> float:
        """Monotonic seconds."""

    def timeout(self, seconds: float) -> anyio.CancelScope:
        """A scope that cancels its body after `seconds`, which may be infinite."""


class MonotonicClock:
    """The event loop's clock, which is `time.monotonic` on the standard loop."""

    def now(self) -> float:
        return anyio.current_time()

    def timeout(self, seconds: float) -> anyio.CancelScope:
        return anyio.move_on_after(seconds)
