"""The queue between a call, which must never wait, and a socket, which may.

For a duplex client it is also the record that a resume replays.
"""

import itertools
import json
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

import anyio

from antiphon.realtime.http.socket import Transport, close_code, pump

MAX_BYTES = 8 * 2**20
REPLAY_S = 60.0
_BACKED_UP_BYTES = 2**20


def serialized(event: dict[str, Any]) -> str:
    text = json.dumps(event, separators=(",", ":"), ensure_ascii=False)
    # A remote model can send half of a surrogate pair, which UTF-8 cannot carry.
    return text if text.isascii() else text.encode(errors="replace").decode()


class Gap(Exception):
    """Events that the client has not seen are gone."""


class _Entry(NamedTuple):
    queued_at: float
    text: str


class Journal:
    """Holds events from when they are made until they are sent, or no resume can need them.

    Events are counted from 1. Only a `numbered` journal shows the count to its client, and keeps
    the events that have been sent.
    """

    def __init__(self, numbered: bool = False) -> None:
        self.end_reason: str | None = None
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

    def append(self, event: dict[str, Any]) -> None:
        if self.end_reason:
            return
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

    def close(self, reason: str) -> None:
        """The socket closes once it has taken all that is queued."""
        self.end_reason = reason
        self.wake()

    def acknowledge(self, seq: int) -> None:
        while self._dropped_seq < min(seq, self.sent_seq):
            self._drop_oldest()

    def holds_all_after(self, seq: int) -> bool:
        return self._dropped_seq <= seq <= self.last_seq

    async def exchange(
        self, socket: Transport, receive: Callable[[str | bytes], Awaitable[None]]
    ) -> None:
        """Writes to the socket and passes its frames to `receive`, until either side closes."""

        async def take_frame() -> None:
            await self.wait_for_room()
            await receive(await socket.read())

        async def write_and_close() -> None:
            with suppress(Gap):
                await self.write_all(socket)
            reason = self.end_reason or "journal_overflow"
            await socket.close(close_code(reason), reason)

        await pump(take_frame, write_and_close)

    async def write_all(
        self, socket: Transport, after_seq: int = 0, stop: Callable[[], bool] = lambda: False
    ) -> None:
        """Writes events as they come, up to the last one of a closed journal. Raises Gap.

        It returns early if `stop` is true after a `wake`.
        """
        seq = after_seq
        while not stop() and (seq < self.last_seq or not self.end_reason):
            if seq == self.last_seq:
                await self._wait_for_change()
            else:
                texts = self._take_after(seq)
                seq += len(texts)
                for text in texts:
                    await socket.write(text)

    async def wait_for_room(self) -> None:
        """Waits while the socket is far behind, so that requests cannot outrun their answers."""
        while self._unsent_bytes > _BACKED_UP_BYTES:
            await self._wait_for_change()

    def wake(self) -> None:
        self._changed.set()

    def _take_after(self, seq: int) -> list[str]:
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

    async def _wait_for_change(self) -> None:
        if self._changed.is_set():
            self._changed = anyio.Event()
        await self._changed.wait()

    def _drop_oldest(self) -> None:
        self._bytes -= len(self._entries.popleft().text)
