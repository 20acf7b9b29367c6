"""Gives each of a carrier's streams and reports to its line, in whichever process that is."""

import logging
from contextlib import suppress
from functools import partial

import anyio
import httpx
from starlette.websockets import WebSocketDisconnect

from antiphon.engine.session.history.items import new_id
from antiphon.realtime.calls.notes import Dialled
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.socket import Transport, refuse
from antiphon.realtime.phone.call import PhoneCall
from antiphon.realtime.phone.carriers.known import CARRIERS, Carrier
from antiphon.realtime.phone.carriers.line import CarrierLine
from antiphon.realtime.phone.carriers.markup import RETURNS_TO
from antiphon.realtime.phone.carriers.messages import Start, parse_message
from antiphon.realtime.phone.carriers.rest import Rest
from antiphon.realtime.phone.exchange import Exchange
from antiphon.realtime.telemetry import logs

log = logging.getLogger(__name__)

_START_TIMEOUT_S = 10


class Streams:
    def __init__(self, exchange: Exchange, client: httpx.AsyncClient | None) -> None:
        self._exchange = exchange
        self._switchboard = switchboard = exchange.switchboard
        self._rests = {each.name: Rest(each, switchboard.settings, client) for each in CARRIERS}
        for carrier in CARRIERS:
            exchange.trunks[carrier.name] = partial(self._outbound_line, carrier)
        switchboard.siblings.answers["line_status"] = self._report_here
        switchboard.siblings.relays["stream"] = self._serve_relayed

    async def serve(self, socket: Transport, carrier: Carrier, base_url: str) -> None:
        with suppress(WebSocketDisconnect):
            try:
                start, frame = await _read_start(socket)
                with self._switchboard.holding_drain():
                    if (call_id := (start.parameters or {}).get(RETURNS_TO)) is None:
                        await self._answer(socket, carrier, base_url, start)
                    elif owner := await self._switchboard.find_elsewhere(call_id):
                        siblings = self._switchboard.siblings
                        await siblings.relay(socket, owner, "stream", call_id, frame)
                    else:
                        await self._rejoin(socket, call_id, start)
            except WireError as error:
                log.warning("a %s stream was refused: %r", carrier.name, str(error))
                await refuse(socket, error)

    async def report(self, call_id: str, status: str) -> bool:
        """Returns whether the call is still waiting for its stream."""
        if owner := await self._switchboard.find_elsewhere(call_id):
            return bool(await self._switchboard.siblings.ask(owner, "line_status", call_id, status))
        return await self._report_here(call_id, status)

    async def _answer(self, socket: Transport, carrier: Carrier, base: str, start: Start) -> None:
        given = start.parameters or {}
        numbers = (start.caller or given.get("from"), start.called or given.get("to"))
        dialled = Dialled(carrier.name, start.carrier_call_id, *numbers)
        line = CarrierLine(carrier, self._rests[carrier.name], base, dialled, given)
        call_id = new_id("call")
        try:
            await self._exchange.answer(call_id, line)
        except WireError as error:
            await line.hang_up(error.status)
            raise
        logs.session_id.set(call_id)
        await line.serve(socket, start)

    async def _rejoin(self, socket: Transport, call_id: str, start: Start) -> None:
        if not ((line := self._line(call_id)) and line.awaits_stream):
            raise WireError("call_not_found", "no call is waiting for this stream")
        logs.session_id.set(call_id)
        await line.serve(socket, start)

    async def _serve_relayed(self, socket: Transport, call_id: str, frame: str) -> None:
        start = parse_message(frame)
        assert isinstance(start, Start)
        try:
            with self._switchboard.holding_drain():
                await self._rejoin(socket, call_id, start)
        except WireError as error:
            await refuse(socket, error)

    async def _report_here(self, call_id: str, status: str) -> bool:
        if line := self._line(call_id):
            line.report(status)
        return line is not None and line.awaits_stream

    def _line(self, call_id: str) -> CarrierLine | None:
        call = self._switchboard.find(call_id)
        line = call.telephone.line if call and isinstance(call.telephone, PhoneCall) else None
        return line if isinstance(line, CarrierLine) else None

    def _outbound_line(self, carrier: Carrier, target: str) -> CarrierLine:
        settings = self._switchboard.settings
        dialled = Dialled(carrier.name, None, settings.phone_number, target, outbound=True)
        base_url = (settings.public_url or "").rstrip("/")
        return CarrierLine(carrier, self._rests[carrier.name], base_url, dialled, {})


async def _read_start(socket: Transport) -> tuple[Start, str]:
    """The message, and its text for another process."""
    with anyio.move_on_after(_START_TIMEOUT_S):
        while not isinstance(message := parse_message(frame := await socket.read()), Start):
            pass
        return message, frame if isinstance(frame, str) else frame.decode(errors="replace")
    raise WireError("config_timeout", f"no start message came within {_START_TIMEOUT_S} s")
