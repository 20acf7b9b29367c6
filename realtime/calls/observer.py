"""Something that watches a call without taking part in it, such as a recorder."""

from collections.abc import Callable
from typing import Protocol

from antiphon.engine.session import outputs
from antiphon.engine.session.commands import Command


class Observer(Protocol):
    """The plain methods run on the audio path, so they never wait and never raise."""

    def on_command(self, command: Command) -> None:
        """Called before the session has accepted it."""

    def on_output(self, output: outputs.Output) -> None: ...

    async def finish(self, reason: str) -> None:
        """Called once, after the call has ended."""


Observe = Callable[[str], Observer]
"""Makes an observer for the call with this id."""
