"""Agent programs that wait to be told of new telephone calls."""

from collections import deque

from starlette.websockets import WebSocket

from antiphon.engine.session.history.items import new_id
from antiphon.realtime.http.journal import Journal
from antiphon.realtime.http.socket import accept
from antiphon.realtime.phone.messages import Start


class Agents:
    """Owns the agents' sockets. They take the calls in turn, so that each call has one agent."""

    def __init__(self) -> None:
        self._journals: deque[Journal] = deque()

    def announce(self, call_id: str, carrier: str, start: Start) -> bool:
        """Returns whether there was an agent to tell."""
        if not self._journals:
            return False
        parameters = start.parameters or {}
        self._journals[0].append(
            {
                "type": "realtime.call.incoming",
                "event_id": new_id("event"),
                "call_id": call_id,
                "carrier": carrier,
                "carrier_call_id": start.carrier_call_id,
                "from": start.caller or parameters.get("from"),
                "to": start.called or parameters.get("to"),
                "parameters": parameters,
            }
        )
        self._journals.rotate(-1)
        return True

    async def serve(self, websocket: WebSocket) -> None:
        async def ignore(frame: str | bytes) -> None:
            pass

        # Listed before it is accepted, so that an agent misses no call once it is connected.
        journal = Journal()
        self._journals.append(journal)
        try:
            await journal.exchange(await accept(websocket), ignore)
        finally:
            self._journals.remove(journal)
