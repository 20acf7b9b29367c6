"""Agent programs that wait to be told of new telephone calls."""

import time
from typing import Any

from starlette.websockets import WebSocket

from antiphon.engine.session.history.items import new_id
from antiphon.realtime.cluster.siblings import Siblings
from antiphon.realtime.http.journal import Journal
from antiphon.realtime.http.socket import accept
from antiphon.realtime.phone.line import Line


class Agents:
    """Owns the agents' sockets. A call goes to the one that has waited longest, in any process."""

    def __init__(self, siblings: Siblings) -> None:
        self._siblings = siblings
        self._waiting_since: dict[Journal, float] = {}
        """Longest first, by the wall clock, which processes on different nodes have in common."""
        siblings.answers.update(agent_waits_since=self._longest_wait, tell_agent=self._tell)

    async def announce(self, call_id: str, line: Line) -> bool:
        """Returns whether there was an agent to tell."""
        headers = [{"name": name, "value": value} for name, value in line.sip_headers]
        event = {
            "type": "realtime.call.incoming",
            "event_id": new_id("event"),
            "call_id": call_id,
            "carrier": line.dialled.carrier,
            "carrier_call_id": line.dialled.carrier_call_id,
            "from": line.dialled.caller,
            "to": line.dialled.called,
            "parameters": dict(line.parameters),
            # The shape of OpenAI's webhook, so that code which was written for that can read this.
            "data": {"call_id": call_id, "sip_headers": headers},
        }
        if found := await self._siblings.find("agent_waits_since"):
            address, since = found
            own = await self._longest_wait()
            their_turn = own is None or since < own
            if their_turn and await self._siblings.ask(address, "tell_agent", event):
                return True
        return await self._tell(event)

    async def serve(self, websocket: WebSocket) -> None:
        async def ignore(frame: str | bytes) -> None:
            pass

        # Listed before it is accepted, so that an agent misses no call once it is connected.
        journal = Journal()
        self._waiting_since[journal] = time.time()
        try:
            await journal.exchange(await accept(websocket), ignore)
        finally:
            del self._waiting_since[journal]

    async def _longest_wait(self) -> float | None:
        return next(iter(self._waiting_since.values()), None)

    async def _tell(self, event: dict[str, Any]) -> bool:
        if (journal := next(iter(self._waiting_since), None)) is None:
            return False
        journal.append(event)
        del self._waiting_since[journal]
        self._waiting_since[journal] = time.time()
        return True
