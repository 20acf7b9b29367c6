"""Notices a caller who has gone quiet."""

import math
from dataclasses import dataclass

from antiphon.engine.session.context import SessionContext


@dataclass(frozen=True)
class _Start:
    at: float
    position_s: float
    """How much audio the client had sent by then."""


class IdleTimer:
    """Times how long nothing has been going on, so that the assistant can ask after the caller."""

    def __init__(self, context: SessionContext) -> None:
        self._context = context
        self._start: _Start | None = None

    def deadline(self) -> float:
        config = self._context.config
        timeout_s = config.turn_detection.idle_timeout_s if config.turn_detection else None
        if self._start and timeout_s and config.answers_turns:
            return self._start.at + timeout_s
        return math.inf

    def watch(self, idle: bool, position_s: float) -> float | None:
        """Once the timeout has passed, returns where in the caller's audio the silence began."""
        now = self._context.now()
        if not idle:
            self._start = None
        elif self._start is None:
            self._start = _Start(now, position_s)
        elif now >= self.deadline():
            began_s = self._start.position_s
            self._start = None
            return began_s
        return None
