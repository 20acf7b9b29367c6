"""A call's outgoing events: the queue to its socket, and the record that a resume replays."""

import itertools
import json
import secrets
from collections import deque
from typing import NamedTuple

import anyio

from antiphon.realtime.openai.dialect import Event

MAX_BYTES = 8 * 2**20
REPLAY_S = 60.0
_BACKED_UP_BYTES = 2**20


def serialized(event: Event) -> str:
    event = {**event, "event_id": f"event_{secrets.token_hex(8)}"}
    text = json.dumps(event, separators=(",", ":"), ensure_ascii=False)
    # A remote model can send half of a surrogate pair, which UTF-8 cannot carry.
    return text if text.isascii() else text.encode(errors="replace").decode()


class Gap(Exception):
    """Events that the client has not seen are gone."""


class _Entry(NamedTuple):
    queued_at: float
    text: str


class Journal:
    """Owns the events from when they are made until they are sent, or no resume can need them.

    Events are counted from 1. Only a `numbered` journal shows the count to its client, and keeps
    the events that have been sent.
    """

    def __init__(self, numbered: bool) -> None:
        self.last_seq = 0
        self.sent_seq = 0
        self._numbered = numbered
        self._entries: deque[_Entry] = deque()
        self._bytes = 0
        self._unsent_bytes = 0
        self._changed = anyio.Event()

    @property
    def _dropped_seq(self) -> int:
        return self.last_seq - len(self._entries)

    def append(self, event: Event) -> None:
        self.last_seq += 1
        text = serialized({**event, "server_event_seq": self.last_seq} if self._numbered else event)
        now = anyio.current_time()
        self._entries.append(_Entry(now, text))
        self._bytes += len(text)
        self._unsent_bytes += len(text)
        while self._bytes > MAX_BYTES or (
            self._dropped_seq < self.sent_seq and self._entries[0].queued_at < now - REPLAY_S
        ):
            self._drop_oldest()
        self.wake()

    def acknowledge(self, seq: int) -> None:
        while self._dropped_seq < min(seq, self.sent_seq):
            self._drop_oldest()

    def holds_all_after(self, seq: int) -> bool:
        return self._dropped_seq <= seq <= self.last_seq

    def take_after(self, seq: int) -> list[str]:
        if not self.holds_all_after(seq):
            raise Gap
        newest_first = itertools.islice(reversed(self._entries), self.last_seq - seq)
        texts = [entry.text for entry in newest_first][::-1]
        self.sent_seq = self.last_seq
        self._unsent_bytes = 0
        if not self._numbered:
            self.acknowledge(self.last_seq)
        self.wake()
        return texts

    async def wait_for_room(self) -> None:
        """Waits while the socket is far behind, so that requests cannot outrun their answers."""
        while self._unsent_bytes > _BACKED_UP_BYTES:
            await self.changed()

    def wake(self) -> None:
        self._changed.set()

    async def changed(self) -> None:
        """Waits for the next `append`, `take_after` or `wake`."""
        if self._changed.is_set():
            self._changed = anyio.Event()
        await self._changed.wait()

    def _drop_oldest(self) -> None:
        self._bytes -= len(self._entries.popleft().text)
