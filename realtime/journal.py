"""A call's outgoing events: the queue to its socket, and the record that a resume replays."""

import itertools
import json
import secrets
from collections import deque

import anyio

from antiphon.realtime.dialect import Event

MAX_BYTES, REPLAY_S = 8 * 2**20, 60.0


def serialized(event: Event) -> str:
    return json.dumps({**event, "event_id": f"event_{secrets.token_hex(8)}"}, separators=(",", ":"))


class Gap(Exception):
    """Events that the client has not seen are gone."""


class Journal:
    def __init__(self, numbered: bool) -> None:
        """Only a `numbered` journal keeps events that have been sent."""
        self.last_seq = 0
        self._numbered = numbered
        self._entries: deque[tuple[float, str]] = deque()
        self._bytes = 0
        self._sent_seq = 0
        self._changed = anyio.Event()

    @property
    def _dropped_seq(self) -> int:
        return self.last_seq - len(self._entries)

    def append(self, event: Event) -> None:
        self.last_seq += 1
        text = serialized({**event, "server_event_seq": self.last_seq} if self._numbered else event)
        now = anyio.current_time()
        self._entries.append((now, text))
        self._bytes += len(text)
        while self._bytes > MAX_BYTES or (
            self._dropped_seq < self._sent_seq and self._entries[0][0] < now - REPLAY_S
        ):
            self._drop_oldest()
        self.wake()

    def acknowledge(self, seq: int) -> None:
        while self._dropped_seq < min(seq, self.last_seq):
            self._drop_oldest()
        self._sent_seq = max(self._sent_seq, seq)

    def holds_all_after(self, seq: int) -> bool:
        return self._dropped_seq <= seq <= self.last_seq

    def take_after(self, seq: int) -> list[str]:
        if not self.holds_all_after(seq):
            raise Gap
        newest_first = itertools.islice(reversed(self._entries), self.last_seq - seq)
        texts = [text for _, text in newest_first][::-1]
        self._sent_seq = self.last_seq
        if not self._numbered:
            self.acknowledge(self.last_seq)
        return texts

    def wake(self) -> None:
        self._changed.set()

    async def changed(self) -> None:
        """Waits for the next `append` or `wake`."""
        if self._changed.is_set():
            self._changed = anyio.Event()
        await self._changed.wait()

    def _drop_oldest(self) -> None:
        self._bytes -= len(self._entries.popleft()[1])
