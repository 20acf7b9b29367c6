"""The two ways in which a SIP line begins: it rings here, or this server dials it."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from anyio.abc import TaskGroup

from antiphon.realtime.calls.notes import Dialled
from antiphon.realtime.phone.line import LineFailure
from antiphon.realtime.phone.sip.endpoint import GIVE_UP_S, Address, Endpoint, Incoming
from antiphon.realtime.phone.sip.leg import Leg, uri_in, user_in
from antiphon.realtime.phone.sip.line import SipLine, failure_of
from antiphon.realtime.settings import ServerSettings

log = logging.getLogger(__name__)

_LONGEST_HEADER = 1024


class IncomingLine(SipLine):
    def __init__(
        self,
        endpoint: Endpoint,
        leg: Leg,
        invite: Incoming,
        settings: ServerSettings,
        tasks: TaskGroup,
    ) -> None:
        request = invite.request
        # A PBX puts the account in the request's first line, and the number that was dialled in To.
        caller, called = (user_in(uri_in(request.get_header(name))) for name in ("From", "To"))
        dialled = Dialled("sip", leg.dialog.call_id[:256], caller, called or user_in(request.uri))
        super().__init__(endpoint, leg, dialled, settings, tasks)
        self.sip_headers = [
            (name, value[:_LONGEST_HEADER])
            for name, values in request.headers.items()
            for value in values
            if "authorization" not in name.lower()
        ]
        self._invite: Incoming | None = invite
        """Until it has had its final response."""

    async def connect(self) -> None:
        await self._open_media()
        if (invite := self._invite) is None:
            raise LineFailure("no_answer", "the caller gave up")
        try:
            sdp = self._reply_to(invite.request)
        except ValueError as error:
            self._refuse(488)
            raise LineFailure("unreachable", str(error)[:200]) from None
        self._invite, self._is_up = None, True
        self._accept(invite, sdp)

    def cancel(self) -> None:
        """The caller has given up. If the answer has crossed their CANCEL, a BYE will follow."""
        if self._invite:
            self._refuse(487)
            self._leave("client_close")

    async def _call_off(self, refusal: int) -> None:
        self._refuse(refusal)

    def _refuse(self, status: int) -> None:
        if self._invite:
            self._start(self._invite.finish(status))
            self._invite = None


class OutgoingLine(SipLine):
    def __init__(
        self,
        endpoint: Endpoint,
        leg: Leg,
        dialled: Dialled,
        settings: ServerSettings,
        tasks: TaskGroup,
        find_peer: Callable[[], Awaitable[Address]],
    ) -> None:
        super().__init__(endpoint, leg, dialled, settings, tasks)
        self._find_peer = find_peer
        self._status = 408
        self._settled = anyio.Event()

    async def connect(self) -> None:
        try:
            self.leg.peer = await self._find_peer()
            negotiation = await self._open_media()
        except OSError as error:
            raise LineFailure("unreachable", str(error)) from None
        self._start(partial(self._invite, negotiation.offer()))
        with anyio.move_on_after(self._settings.ring_s):
            await self._settled.wait()
        if not (self._settled.is_set() or self.leg.is_ringing):
            raise LineFailure("unreachable", "nothing answers SIP at that address")
        if self._status >= 300:
            raise failure_of(self._status)

    async def _invite(self, offer: str) -> None:
        """It runs on after the line is called off, since the far end may still pick up."""
        with anyio.move_on_after(self._settings.ring_s + GIVE_UP_S):
            try:
                response = await self.leg.invite(offer)
                self._status = response.status_code
                if self._status < 300:
                    self._is_up = True
                    self._agree(response)
            except (ValueError, OSError) as error:
                log.warning("the call's set-up failed: %r", str(error)[:200])
                self._status = 488
            self._settled.set()
            if self._is_up and self.leg.is_cancelled:
                await self._say_bye()

    async def _call_off(self, refusal: int) -> None:
        await self.leg.cancel()
