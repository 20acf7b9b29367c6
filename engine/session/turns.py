"""The caller's finished turns: enters them in the history and tracks which await an answer."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from antiphon.engine.jobs import Failure, Jobs
from antiphon.engine.session import outputs
from antiphon.engine.session.commands import Cause, Refused, Respond
from antiphon.engine.session.hearing.utterance import Utterance
from antiphon.engine.session.history.conversation import Conversation
from antiphon.engine.session.history.items import Item, new_id

# Many clients follow a commit or a tool's result with a request for a response. The server's own
# answer waits this long for theirs, which would otherwise be refused as a second one.
CLIENT_FIRST_S = 0.15
_IDLE_CUE = "(I have been silent for a while. Ask me briefly whether I am still there.)"


@dataclass
class Debt:
    """What is owed an answer."""

    item_ids: list[str] = field(default_factory=list)
    not_before: float = 0.0
    order: Respond | None = None
    """Set when a response is due whatever the words were."""


class Turns:
    def __init__(self, conversation: Conversation, jobs: Jobs, emit: outputs.Emit) -> None:
        self.debt: Debt | None = None
        self.last_spoken: Utterance | None = None
        """The turn that the next reply's timing is measured from."""
        self._conversation, self._jobs, self._emit = conversation, jobs, emit

    def commit(self, utterance: Utterance) -> None:
        self.last_spoken = utterance if utterance.ended_at else None
        item = Item(utterance.item_id, "user", status="in_progress", spoken=True)
        self._commit(item)

    def transcribed(self, utterance: Utterance) -> None:
        duration_s = utterance.end_s - utterance.start_s
        item = Item(utterance.item_id, "user", utterance.text, spoken=True, duration_s=duration_s)
        self._complete(item, utterance.failure)

    def time_out(self, start_s: float, end_s: float) -> None:
        item = Item(new_id("item"), "user", spoken=True, cue=_IDLE_CUE)
        self._emit(outputs.SilenceTimedOut(item.id, start_s, end_s))
        self._commit(item)
        self._complete(item, None)
        self.owe(order=Respond())

    def add(
        self, item: Item, after: str | None, transcribe: Callable[[], Awaitable[str]] | None
    ) -> None:
        if item.kind == "result" and not item.call_id:
            raise Refused(Cause.UNKNOWN_CALL, "a tool's output needs the call_id that it answers")
        pending = replace(item, status="in_progress") if transcribe else item
        previous_id = self._conversation.add(pending, after)
        self._emit(outputs.ItemAdded(pending, previous_id))
        if transcribe is None:
            self._emit(outputs.ItemDone(item, previous_id))
            return
        self._jobs.start(
            "asr",
            transcribe,
            lambda text: self._complete(replace(item, text=text), None),
            lambda failure: self._complete(item, failure),
        )

    def owe(
        self, item_id: str | None = None, delay_s: float = 0.0, order: Respond | None = None
    ) -> None:
        self.debt = debt = self.debt or Debt()
        debt.item_ids += [item_id] if item_id else []
        debt.not_before = self._jobs.clock.now() + delay_s
        debt.order = order or debt.order

    def due(self) -> Debt | None:
        ready = self.debt and self._jobs.clock.now() >= self.debt.not_before
        return self.debt if ready and not self._conversation.awaits_transcript else None

    def unanswered(self) -> str | None:
        if (debt := self.due()) is None or debt.order:
            return None
        items = map(self._conversation.find, debt.item_ids)
        return " ".join(item.text for item in items if item)

    def next_wake(self) -> float:
        waiting = self.debt and self.debt.not_before > self._jobs.clock.now()
        return self.debt.not_before if self.debt and waiting else math.inf

    def _commit(self, item: Item) -> None:
        previous_id = self._conversation.add(item)
        self._emit(outputs.Committed(item.id, previous_id))
        self._emit(outputs.ItemAdded(item, previous_id))

    def _complete(self, item: Item, failure: Failure | None) -> None:
        self._conversation.update(item)
        self._emit(outputs.Transcribed(item, failure))
        self._emit(outputs.ItemDone(item, self._conversation.previous_id(item.id)))
