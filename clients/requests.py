"""Pairs the events that a client sends with the server's answers and refusals."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from antiphon.clients.errors import ConnectionFailed
from antiphon.clients.events import Event, new_id, server_error


@dataclass
class _Request:
    event: Event
    answer_type: str
    is_ours: Callable[[Event], bool]
    answer: asyncio.Future[Event]

    def is_settled_by(self, event: Event) -> bool:
        if event["type"] == "error":
            return bool(event["error"].get("event_id") == self.event["event_id"])
        return event["type"] == self.answer_type and self.is_ours(event)


class Requests:
    def __init__(self, send: Callable[[Event], Awaitable[None]], timeout_s: float) -> None:
        self._send = send
        self._timeout_s = timeout_s
        self._sent: list[_Request] = []

    async def make(
        self, event: Event, answer_type: str, is_ours: Callable[[Event], bool] = lambda _: True
    ) -> Event:
        """Returns the answer, or raises the refusal as a `ServerError`."""
        event = {**event, "event_id": new_id("event")}
        await self._send(event)
        request = _Request(event, answer_type, is_ours, asyncio.get_running_loop().create_future())
        self._sent.append(request)
        try:
            return await asyncio.wait_for(request.answer, self._timeout_s)
        except TimeoutError:
            raise ConnectionFailed(f"the server did not answer {event['type']}") from None
        finally:
            self._sent.remove(request)

    def settle(self, event: Event) -> bool:
        """Returns whether a request was waiting for this event."""
        for request in self._waiting():
            if request.is_settled_by(event):
                if event["type"] == "error":
                    request.answer.set_exception(server_error(event))
                else:
                    request.answer.set_result(event)
                return True
        return False

    def fail(self, error: Exception) -> None:
        for request in self._waiting():
            request.answer.set_exception(error)

    def repeat_lost(self) -> Coroutine[Any, Any, None]:
        """Call on reconnecting: sends again what went down with the old socket."""
        doubtful = self._waiting()

        async def repeat() -> None:
            # Answers to what did arrive are replayed first. What outlasts a round trip was lost.
            await self.make({"type": "session.heartbeat"}, "session.heartbeat_ack")
            for request in doubtful:
                if not request.answer.done():
                    await self._send(request.event)

        return repeat()

    def _waiting(self) -> list[_Request]:
        return [request for request in self._sent if not request.answer.done()]
