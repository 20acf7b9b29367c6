"""Tool calls that have gone out and await their results."""

import json
import math

from antiphon.engine.session.context import SessionContext
from antiphon.engine.session.hearing.caller_items import add_item
from antiphon.engine.session.history.items import Item, new_id
from antiphon.engine.session.speaking.queue import ReplyQueue


class ToolWaits:
    """Gives up on tools that take too long, and says the holding phrase once in each wait."""

    def __init__(self, context: SessionContext, queue: ReplyQueue) -> None:
        self._context = context
        self._queue = queue
        self._deadlines: dict[str, float] = {}
        self._quiet_since = math.inf
        self._phrase_said = False

    @property
    def pending(self) -> bool:
        return bool(self._deadlines)

    def called(self, tool_call_id: str) -> None:
        self._deadlines[tool_call_id] = math.inf
        self.extend(tool_call_id)
        self._phrase_said = False
        self._queue.tool_call_added()

    def skip_phrase(self) -> None:
        """Leaves out this wait's holding phrase, because the caller has just asked for quiet."""
        self._phrase_said = True

    def extend(self, tool_call_id: str) -> None:
        context = self._context
        timeout_s = context.config.tool_timeout_s or context.stages.settings.tool_timeout_s
        if tool_call_id in self._deadlines:
            self._deadlines[tool_call_id] = context.now() + timeout_s

    def answered(self, tool_call_id: str) -> bool:
        """Returns whether that was the last result awaited."""
        return self._deadlines.pop(tool_call_id, None) is not None and not self._deadlines

    def next_wake(self) -> float:
        return min([self._phrase_due(), *self._deadlines.values()])

    def watch(self, quiet: bool) -> bool:
        """Acts on whichever deadline has passed, and returns whether one had."""
        now = self._context.now()
        self._quiet_since = min(self._quiet_since, now) if quiet and self.pending else math.inf
        for tool_call_id, deadline in self._deadlines.items():
            if now >= deadline:
                self._time_out(tool_call_id)
                return True
        if now < self._phrase_due():
            return False
        self._phrase_said = True
        self._queue.fill(self._context.holding_phrase)
        return True

    def _phrase_due(self) -> float:
        if self._phrase_said or not self._context.holding_phrase:
            return math.inf
        return self._quiet_since + self._context.config.holding_after_s

    def _time_out(self, tool_call_id: str) -> None:
        """Gives the tool call an error as its result. A real one that comes later replaces it."""
        conversation = self._context.conversation
        was_last = self.answered(tool_call_id)
        # If the talk has moved on, nobody is waiting to hear that this tool failed.
        awaited = conversation.ends_with_call(tool_call_id)
        if conversation.has_call(tool_call_id):
            error = json.dumps({"error": "the tool did not answer in time"})
            add_item(self._context, Item(new_id("item"), "result", error, call_id=tool_call_id))
            self._queue.result_added(tool_call_id, wants_reply=False)
        if was_last and awaited and self._context.config.answers_turns:
            self._queue.add_pending_reply()
