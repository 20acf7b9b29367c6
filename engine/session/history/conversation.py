"""A session's items, and the prompt that they make."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, takewhile

import anyio

from antiphon.engine.duplex.base import DuplexSession, LazyHistory
from antiphon.engine.language.words import closing_question
from antiphon.engine.llm.base import Message, ToolCall, with_user_turn
from antiphon.engine.session.commands import Cause, Refused
from antiphon.engine.session.history.items import Item, heard_text

# The oldest items go when either is passed. No model's context reaches back that far.
MOST_ITEMS = 1000
MOST_CHARACTERS = 500_000


class Conversation:
    """Keeps a session's items in order, and tells the duplex model when they change.

    The prompt is built from the items only when someone asks for it, and once for each change.
    """

    def __init__(self, model: DuplexSession) -> None:
        self._items: list[Item] = []
        self._model = model
        self._prompt = cache(partial(as_messages, ()))
        self.result_count = 0
        self.transcripts_in = anyio.Event()
        """Set while no turn awaits its transcript."""
        self.transcripts_in.set()

    @property
    def awaits_transcript(self) -> bool:
        return not self.transcripts_in.is_set()

    @property
    def last_id(self) -> str | None:
        return self._items[-1].id if self._items else None

    @property
    def ends_with_spoken_turn(self) -> bool:
        last = self._items[-1] if self._items else None
        return last is not None and last.kind == "user" and last.spoken and not last.cue

    @property
    def open_question(self) -> str:
        """What the assistant has just asked, if nothing but wordless turns has followed."""
        last = next((item for item in reversed(self._items) if item.text), None)
        return closing_question(last.text) if last and last.kind == "assistant" else ""

    def awaits_sibling(self, call_id: str) -> bool:
        """Whether a call that was made together with this one still lacks its result."""
        answered = {item.call_id for item in self._items if item.kind == "result"}
        for are_calls, run in groupby(self._items, lambda item: item.kind == "call"):
            if are_calls and call_id in (together := {item.call_id for item in run}):
                return not together <= answered
        return False

    def has_call(self, call_id: str) -> bool:
        return any(item.kind == "call" and item.call_id == call_id for item in self._items)

    def ends_with_call(self, call_id: str) -> bool:
        """Whether nothing has been said since this call was made."""
        unspoken = ("call", "result", "system")
        latest = takewhile(lambda item: item.kind in unspoken, reversed(self._items))
        return any(item.call_id == call_id for item in latest)

    def find(self, item_id: str) -> Item | None:
        return next((item for item in reversed(self._items) if item.id == item_id), None)

    def get(self, item_id: str) -> Item:
        if item := self.find(item_id):
            return item
        raise Refused(Cause.UNKNOWN_ITEM, f"there is no item with id {item_id!r}")

    def latest_speech(self) -> Item:
        for item in reversed(self._items):
            if item.kind == "assistant" and item.spoken:
                return item
        raise Refused(Cause.UNKNOWN_ITEM, "the assistant has not spoken yet")

    def previous_id(self, item_id: str) -> str | None:
        ids = [item.id for item in self._items]
        index = ids.index(item_id) if item_id in ids else len(ids)
        return ids[index - 1] if index else None

    def add(self, item: Item, after: str | None = None) -> str | None:
        """Returns the id of the item before it."""
        if self.find(item.id):
            raise Refused(Cause.DUPLICATE_ITEM, f"an item with id {item.id!r} already exists")
        index = len(self._items)
        if after:
            index = 0 if after == "root" else self._items.index(self.get(after)) + 1
        self._items.insert(index, item)
        self.result_count += item.kind == "result"
        previous_id = self.previous_id(item.id)
        size = sum(len(each.text) for each in self._items)
        while len(self._items) > MOST_ITEMS or (size > MOST_CHARACTERS and len(self._items) > 1):
            size -= len(self._items.pop(0).text)
        self._changed()
        return previous_id

    def update(self, item: Item) -> Item:
        """Does nothing if the client has deleted the item meanwhile."""
        self._items = [item if each.id == item.id else each for each in self._items]
        self._changed(tell_model=item.status != "in_progress")
        return item

    def delete(self, item_id: str) -> None:
        self._items.remove(self.get(item_id))
        self._changed()

    def cut(self, item_id: str, heard_s: float) -> Item:
        """Keeps the words that were heard. A better figure that comes later can restore some."""
        item = self.get(item_id)
        whole = heard_s > 0 and heard_s >= item.duration_s - 0.002 and item.status == "completed"
        text = heard_text(item.words, float("inf") if whole else heard_s)
        return self.update(replace(item, text=text, was_cut=True))

    def acknowledge(self, item_id: str, played_s: float) -> Item:
        """The client's word on playback corrects a cut that was made from pacing alone."""
        item = self.get(item_id)
        item = self.update(replace(item, acknowledged_s=max(item.acknowledged_s, played_s)))
        return self.cut(item_id, item.acknowledged_s) if item.was_cut else item

    def messages(self, *more: Item) -> tuple[Message, ...]:
        """The prompt, as it would be with `more` items at the end."""
        return as_messages([*self._items, *more]) if more else self._prompt()

    def _changed(self, tell_model: bool = True) -> None:
        self._prompt = cache(partial(as_messages, tuple(self._items)))
        if not tell_model:
            return
        if not any(item.kind == "user" and item.status == "in_progress" for item in self._items):
            self.transcripts_in.set()
        elif self.transcripts_in.is_set():
            self.transcripts_in = anyio.Event()
        if isinstance(self._model, LazyHistory):
            self._model.remember_lazily(self._prompt)
        else:
            self._model.remember(self._prompt())


def as_messages(items: Sequence[Item]) -> tuple[Message, ...]:
    calls = {item.call_id: item for item in items if item.kind == "call"}
    results = {item.call_id: item for item in items if item.kind == "result"}
    replies = {item.id: item for item in items if item.kind == "assistant"}
    messages: tuple[Message, ...] = ()
    unanswered: set[str] = set()
    overtaken: set[str] = set()
    for item, text in _with_texts(items):
        if item.kind == "call":
            unanswered.add(item.call_id)
        if item.kind == "user":
            messages = with_user_turn(messages, text, item.id)
            if item.over and (reply := replies.get(item.over.item_id)):
                unheard = reply.text[len(heard_text(reply.words, item.over.played_s)) :]
                messages = (*messages[:-1], replace(messages[-1], unheard=unheard))
            overtaken |= unanswered
            unanswered.clear()
        elif item.kind in ("assistant", "system") and text:
            messages += (Message(item.kind, text, key=item.id, cut=item.is_partial),)
        # Chat models want a call and its result side by side. The pair stands where the result
        # came in, so that one which arrives turns later is still the news to speak about.
        elif item.kind == "call" and item.call_id not in results:
            messages = _with_call(messages, item, Message("tool", "No result yet.", pending=True))
        elif item.kind == "result" and results[item.call_id] is item:
            if call := calls.get(item.call_id):
                result = Message("tool", item.text, late=item.call_id in overtaken)
                messages = _with_call(messages, call, result)
            else:
                messages = with_user_turn(messages, f"(A tool returned: {item.text})", item.id)
    return messages


def _with_texts(items: Sequence[Item]) -> Iterator[tuple[Item, str]]:
    """A run of user items comes as its first, with all their text, so it is joined only once."""
    texts = ((item, item.text.strip() or item.cue) for item in items)
    for from_user, run in groupby(texts, lambda pair: pair[0].kind == "user"):
        if not from_user:
            yield from run
        elif said := [(item, text) for item, text in run if text]:
            yield said[0][0], " ".join(text for _, text in said)


def _with_call(messages: tuple[Message, ...], call: Item, result: Message) -> tuple[Message, ...]:
    asking = Message("assistant", "", key=call.id)
    if messages and messages[-1].role == "assistant":
        asking = messages[-1]
        messages = messages[:-1]
    asking = replace(asking, calls=(ToolCall(call.call_id, call.name, call.text or "{}"),))
    return (*messages, asking, replace(result, call_id=call.call_id, key=call.call_id))
