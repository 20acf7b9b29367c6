"""Lets a long model call be stopped half-way, when its lane is needed for something urgent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Interrupted(Exception):
    """The job gave up its lane. It is run again from the start, if it is still wanted."""


class Interruption:
    """Carries a request to stop from any thread to the job that is running in one lane."""

    def __init__(self) -> None:
        self.requested = False
        self.stop: Callable[[], None] | None = None

    def request(self) -> None:
        self.requested = True
        if stop := self.stop:
            stop()


current_interruption = ContextVar[Interruption | None]("interruption", default=None)
"""The interruption of the job that is running in this thread. The pool sets it."""


@contextmanager
def interruptible(stop: Callable[[], None]) -> Iterator[None]:
    """Marks a block that may be stopped. Another thread calls `stop`, which must make it raise.

    The whole job around the block must be safe to run a second time.
    """
    interruption = current_interruption.get() or Interruption()
    interruption.stop = stop
    try:
        if interruption.requested:
            raise Interrupted
        yield
    except Exception:
        if interruption.requested:
            raise Interrupted from None
        raise
    finally:
        interruption.stop = None
