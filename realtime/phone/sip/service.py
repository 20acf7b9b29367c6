"""Listens for SIP, and gives each request to its line or makes a new line of it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from aiosipua import SipDigestAuth
from aiosipua.utils import format_addr
from anyio.abc import TaskGroup, TaskStatus

from antiphon.engine.errors import SetupError
from antiphon.engine.session.history.items import new_id
from antiphon.realtime.calls.notes import Dialled
from antiphon.realtime.errors import WireError
from antiphon.realtime.phone.exchange import Exchange
from antiphon.realtime.phone.sip.access import Access, login_of
from antiphon.realtime.phone.sip.endpoint import Address, Endpoint, Incoming, number_of, tag_in
from antiphon.realtime.phone.sip.leg import Leg, uri_of
from antiphon.realtime.phone.sip.line import SipLine
from antiphon.realtime.phone.sip.sdp import terms_in
from antiphon.realtime.phone.sip.setup import IncomingLine, OutgoingLine
from antiphon.realtime.phone.sip.trunk import Trunk, addresses_of

log = logging.getLogger(__name__)

_TAKE_OVER_S = 2
_MOST_LOGGED = 64


@asynccontextmanager
async def serving_sip(exchange: Exchange) -> AsyncIterator[None]:
    """Raises SetupError."""
    # The library warns of each odd message, and anyone can send those.
    logging.getLogger("aiosipua").setLevel(logging.ERROR)
    async with anyio.create_task_group() as tasks:
        service = _Service(exchange, tasks)
        try:
            await tasks.start(service.run)
            yield
        finally:
            await service.leave()
        tasks.cancel_scope.cancel()


class _Service:
    def __init__(self, exchange: Exchange, tasks: TaskGroup) -> None:
        self._exchange = exchange
        self._settings = settings = exchange.switchboard.settings
        self._tasks = tasks
        self._access = Access(settings)
        public_ip = str(settings.sip_public_ip) if settings.sip_public_ip else None
        self._endpoint = Endpoint(public_ip, self._take)
        self._trunk = Trunk(self._endpoint, settings, self._access) if settings.sip_server else None
        self._lines: dict[tuple[str, str], SipLine] = {}
        """By Call-ID and our tag."""
        self._invited: dict[tuple[str, str], IncomingLine] = {}
        """The incoming ones again, by Call-ID and the caller's tag. A CANCEL has only those."""
        self._strangers: set[str] = set()
        self._reading = anyio.CancelScope(shield=True)

    async def run(self, task_status: TaskStatus[None]) -> None:
        """Of a server's several processes, one has the port. The others stand by to take it."""
        siblings = self._exchange.switchboard.siblings
        try:
            transport = await self._listen()
        except SetupError as error:
            if not siblings.exist:
                raise
            task_status.started()
            transport = await self._stand_by(error)
        else:
            task_status.started()
        try:
            if self._trunk:
                self._tasks.start_soon(self._trunk.stay_in_touch)
            # The registrar's challenge must still be read while the server is being cancelled.
            with self._reading:
                await self._endpoint.keep_reading()
        finally:
            transport.close()

    async def leave(self) -> None:
        try:
            if self._trunk:
                await self._trunk.leave()
        finally:
            self._reading.cancel()

    async def _listen(self) -> asyncio.BaseTransport:
        address = (self._settings.sip_address, self._settings.sip_port or 0)
        try:
            loop = asyncio.get_running_loop()
            transport, _ = await loop.create_datagram_endpoint(lambda: self._endpoint, address)
        except OSError as error:
            cause = error.strerror or error
            raise SetupError(f"cannot listen for SIP on {format_addr(*address)}: {cause}") from None
        self._exchange.trunks["sip"] = self._outgoing
        log.info("taking SIP calls at sip:%s", format_addr(*self._endpoint.bound))
        return transport

    async def _stand_by(self, failure: SetupError) -> asyncio.BaseTransport:
        missed = 0
        while True:
            await anyio.sleep(_TAKE_OVER_S)
            if await self._exchange.switchboard.siblings.find("has_trunk", "sip"):
                missed = 0
                continue
            try:
                return await self._listen()
            except SetupError:
                # The process that has the port may only be slow to answer, once.
                if (missed := missed + 1) == 3:
                    log.error("%s", failure)

    def _take(self, incoming: Incoming) -> None:
        request = incoming.request
        call_id, their_tag = request.call_id or "", tag_in(request, "From")
        # The two random tags are the proof within a call, whose far end may write to us directly.
        if our_tag := tag_in(request, "To"):
            line = self._lines.get((call_id, our_tag))
            if line and line.leg.dialog.remote_tag == their_tag:
                line.take(incoming)
            else:
                incoming.refuse(481)
        elif request.method == "CANCEL":
            invited = self._invited.get((call_id, their_tag))
            if invited and invited.leg.dialog.remote_cseq == number_of(request):
                incoming.tag = invited.leg.dialog.local_tag
                incoming.respond(200)
                invited.cancel()
            else:
                incoming.refuse(481)
        elif not self._access.admits(incoming):
            self._note_stranger(incoming)
        elif request.method == "INVITE":
            self._ring(incoming)
        elif request.method == "OPTIONS":
            # A trunk asks this to learn whether to send calls here.
            incoming.refuse(503 if self._exchange.switchboard.draining else 200)
        else:
            incoming.refuse(405)

    def _note_stranger(self, incoming: Incoming) -> None:
        """A first request without a password is only the usual way to ask for a challenge."""
        host = incoming.source[0]
        if self._access.asks_for_password and not incoming.request.get_header("Authorization"):
            return
        self._exchange.switchboard.metrics.refusals.labels("unverified_sip").inc()
        if host not in self._strangers and len(self._strangers) < _MOST_LOGGED:
            self._strangers.add(host)
            log.warning("SIP from %s was refused; see --sip-allow and --sip-password", host)

    def _ring(self, invite: Incoming) -> None:
        request = invite.request
        if required := request.get_header_values("Require"):
            return invite.refuse(420, {"Unsupported": ", ".join(required)})
        try:
            if request.body:
                terms_in(request.text)
        except ValueError as error:
            log.warning("a SIP call was refused: %r", str(error)[:200])
            return invite.refuse(488)
        key = (request.call_id or "", tag_in(request, "From"))
        if key in self._invited:
            # The same call has come a second time, by another route.
            return invite.refuse(482)
        leg = Leg.answering(self._endpoint, invite, self._trunk_login)
        line = IncomingLine(self._endpoint, leg, invite, self._settings, self._tasks)
        invite.respond(180)
        self._invited[key] = line
        self._tasks.start_soon(self._answer, line, key)
        return None

    async def _answer(self, line: IncomingLine, key: tuple[str, str]) -> None:
        self._list(line)
        try:
            await self._exchange.answer(new_id("call"), line)
        except WireError as error:
            log.warning("a SIP call was refused: %r", str(error))
            await line.hang_up(486 if error.status == 429 else 503)
        except Exception:
            log.exception("a SIP call could not be started")
            await line.hang_up(500)
        await line.released.wait()
        del self._invited[key]

    def _list(self, line: SipLine) -> None:
        async def strike_off() -> None:
            await line.released.wait()
            del self._lines[key]

        key = (line.leg.dialog.call_id, line.leg.dialog.local_tag)
        self._lines[key] = line
        self._tasks.start_soon(strike_off)

    @property
    def _trunk_login(self) -> SipDigestAuth | None:
        """What we answer a challenge with. Without a trunk, the password is the one that callers
        give us, and whoever saw our answer could try guesses against it offline."""
        return login_of(self._settings) if self._trunk else None

    def _outgoing(self, target: str) -> OutgoingLine:
        settings, trunk = self._settings, self._trunk
        uri = uri_of(target, settings.sip_server)
        if not uri.startswith("sip:"):
            raise WireError("no_trunk", "a number needs --sip-server; or call a sip: address", "to")
        user = settings.phone_number or settings.sip_user or "antiphon"
        own = f"sip:{user}@{settings.sip_server or 'antiphon.invalid'}"
        leg = Leg.to(self._endpoint, own, uri, ("", 0), self._trunk_login)

        async def find_peer() -> Address:
            self._list(line)
            if trunk:
                return await trunk.locate()
            return (await addresses_of(uri, self._endpoint))[0]

        dialled = Dialled("sip", leg.dialog.call_id, user, target, outbound=True)
        line = OutgoingLine(self._endpoint, leg, dialled, settings, self._tasks, find_peer)
        return line
