"""Notices a caller who has gone quiet."""

import math

from antiphon.engine.session.context import SessionContext


class IdleTimer:
    """Times how long nothing has been going on, so that the assistant can ask after the caller."""

    def __init__(self, context: SessionContext) -> None:
        self._context = context
        self._idle_since = math.inf
        self._position_s = 0.0
        """How much audio the client had sent when the call fell idle."""
        self._timeouts = 0
        """How many have passed since the caller last said anything."""

    @property
    def gives_up(self) -> bool:
        most = self._context.config.hang_up_after_prompts
        return most is not None and self._timeouts > most

    def caller_spoke(self) -> None:
        self._timeouts = 0

    def deadline(self) -> float:
        config = self._context.config
        timeout_s = config.turn_detection.idle_timeout_s if config.turn_detection else None
        return self._idle_since + timeout_s if timeout_s and config.answers_turns else math.inf

    def watch(self, idle: bool, position_s: float) -> float | None:
        """Once the timeout has passed, returns where in the caller's audio the silence began."""
        now = self._context.now()
        if not idle:
            self._idle_since = math.inf
        elif self._idle_since == math.inf:
            self._idle_since = now
            self._position_s = position_s
        elif now >= self.deadline():
            self._idle_since = math.inf
            self._timeouts += 1
            return self._position_s
        return None
