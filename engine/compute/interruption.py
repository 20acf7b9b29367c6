"""Lets a long model call be stopped half-way, when its lane is needed for something urgent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Interrupted(Exception):
    """The job gave up its lane. It is run again from the start, if it is still wanted."""


class Interruption:
    """One job's stop button, which any thread may press."""

    def __init__(self) -> None:
        self.requested = False
        self.stop: Callable[[], None] | None = None

    def request(self) -> None:
        self.requested = True
        if stop := self.stop:
            stop()


current_interruption = ContextVar[Interruption | None]("interruption", default=None)
"""That of the job which this lane is running."""


@contextmanager
def interruptible(stop: Callable[[], None]) -> Iterator[None]:
    """`stop` must make the body raise soon. The whole job must be safe to run a second time."""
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
