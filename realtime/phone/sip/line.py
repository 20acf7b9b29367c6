"""One call's line over SIP: its audio, changes to it, its transfer and its end."""

import asyncio
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence

import anyio
from aiortp.dtmf import EVENT_TO_DIGIT
from aiosipua import SipMessage, SipRequest
from anyio.abc import TaskGroup

from antiphon.engine.audio.pcm import Samples
from antiphon.realtime.calls.call import Call
from antiphon.realtime.calls.notes import Dialled
from antiphon.realtime.calls.peer import EndReason
from antiphon.realtime.phone.line import (
    FRAME_S,
    Hold,
    Key,
    LineEvent,
    LineFailure,
    NotConnected,
    Receive,
)
from antiphon.realtime.phone.sip.endpoint import Endpoint, Incoming, number_of
from antiphon.realtime.phone.sip.leg import Leg, uri_of
from antiphon.realtime.phone.sip.media import Media
from antiphon.realtime.phone.sip.referral import Referral
from antiphon.realtime.phone.sip.sdp import Negotiation, terms_in
from antiphon.realtime.settings import ServerSettings

log = logging.getLogger(__name__)

_MOST_WAITING = 1_500
"""RTP cannot be slowed down, so packets are dropped if the session falls 30 s behind."""
_GOODBYE_S = 4
"""How long a call that has ended waits for the far end to confirm it."""
_FAILURES: dict[int, NotConnected] = {
    486: "busy",
    600: "busy",
    408: "no_answer",
    480: "no_answer",
    487: "no_answer",
    403: "declined",
    603: "declined",
    607: "declined",
}


def failure_of(status: int) -> LineFailure:
    return LineFailure(_FAILURES.get(status, "unreachable"), f"SIP status {status}")


def _key_in(info: str) -> str | None:
    """An INFO names a key, or gives the number of its RTP event, with or without "Signal="."""
    found = re.search(r"(?:^SIGNAL *= *|\A)(\d\d?|[*#A-D])\s*$", info.upper(), re.MULTILINE)
    if found and found[1].isdecimal():
        return EVENT_TO_DIGIT.get(int(found[1]))
    return found[1] if found else None


class SipLine(ABC):
    """The part that does not depend on who called whom. `setup.py` has the rest."""

    parameters: Mapping[str, str] = {}
    sip_headers: Sequence[tuple[str, str]] = ()

    def __init__(
        self,
        endpoint: Endpoint,
        leg: Leg,
        dialled: Dialled,
        settings: ServerSettings,
        tasks: TaskGroup,
    ) -> None:
        """`tasks` is for transactions, which may outlast the line."""
        self.dialled = dialled
        self.leg = leg
        self.released = anyio.Event()
        """Set once the line has hung up, and has no more use for the far end's requests."""
        self._endpoint = endpoint
        self._settings = settings
        self._tasks = tasks
        self._arrived = asyncio.Queue[LineEvent | None]()
        """What the far end has sent. None means that it has gone."""
        self._media = Media(self._report)
        self._negotiation: Negotiation | None = None
        self._is_up = False
        """The call has been answered, and neither side has sent a BYE."""
        self._end: EndReason | None = None
        """Set once the far end has left."""
        self._referral: Referral | None = None
        """The latest one."""

    # The `Line`.

    @property
    def rate(self) -> int:
        return self._media.rate

    @abstractmethod
    async def connect(self) -> None: ...

    async def carry(self, call: Call, receive: Receive) -> None:
        heard_at = anyio.current_time()

        async def notice_silence() -> None:
            # UDP gives no sign that the far end is gone. The call's own limit waits for the reply
            # in progress, and on hold that reply would wait for ever.
            while (left_s := heard_at + self._settings.idle_timeout_s - anyio.current_time()) > 0:
                await anyio.sleep(max(left_s, FRAME_S))
            self._leave("idle_timeout")

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._media.keep_sending)
            tasks.start_soon(notice_silence)
            while event := await self._arrived.get():
                heard_at = anyio.current_time()
                await receive(event)
            tasks.cancel_scope.cancel()
        call.end(self._end or "disconnected")

    async def hang_up(self, refusal: int) -> None:
        async def release() -> None:
            try:
                await (self._say_bye() if self._is_up else self._call_off(refusal))
            finally:
                self.released.set()

        self._media.close()
        # The BYE is repeated for as long as SIP allows, or the call would stay open and billed.
        # But a far end that has gone silent must not hold up a shutdown.
        self._start(release)
        with anyio.move_on_after(_GOODBYE_S):
            await self.released.wait()

    async def transfer(self, target: str) -> None:
        uri = uri_of(target, self._settings.sip_server)
        self._referral = Referral()
        if (status := await self._referral.make(self.leg, uri, self._settings.ring_s)) >= 300:
            raise failure_of(status)

    def press(self, keys: str) -> bool:
        return self._media.press(keys)

    def send_frame(self, frame: Samples) -> None:
        self._media.queue(frame)

    def send_mark(self, name: str) -> None:
        self._media.queue(name)

    def clear(self) -> None:
        self._media.clear()

    # The far end's requests.

    def take(self, incoming: Incoming) -> None:
        request, dialog, referral = incoming.request, self.leg.dialog, self._referral
        if number_of(request) <= dialog.remote_cseq:
            return incoming.refuse(500)
        dialog.remote_cseq = number_of(request)
        match request.method:
            case "INVITE" | "UPDATE":
                return self._change(incoming)
            case "BYE":
                self._is_up = False
                # Many carriers hang up on us as soon as they have taken a transfer over.
                if referral and referral.is_awaited:
                    referral.report(200)
                    self._leave("transferred")
                else:
                    self._leave("client_close")
            case "NOTIFY":
                if referral and (status := re.match(r"\s*SIP/2\.0 ([2-6]\d\d)", request.text)):
                    referral.report(int(status[1]))
                    # A REFER cannot be withdrawn, so the target may pick up after we have given up.
                    if not referral.is_awaited and int(status[1]) < 300:
                        self._leave("transferred")
            case "INFO":
                if key := _key_in(request.text):
                    self._report(Key(key))
            case "OPTIONS":
                pass
            case _:
                # That includes REFER: nobody on a call can make this server dial.
                return incoming.refuse(405)
        incoming.respond(200)
        return None

    def _change(self, incoming: Incoming) -> None:
        """Hold, a new address or codec, or just a check that the call is alive."""
        request = incoming.request
        if not (self._is_up and self._negotiation):
            return incoming.refuse(500)
        try:
            # An UPDATE without an offer only refreshes the call, and gets none in return.
            sdp = self._reply_to(request) if request.body or request.method == "INVITE" else ""
        except ValueError as error:
            log.warning("a change to the call was refused: %r", str(error)[:200])
            return incoming.refuse(488)
        self.leg.follow(request)
        if request.method == "UPDATE":
            incoming.respond(200, sdp)
        else:
            self._accept(incoming, sdp)
        return None

    def _reply_to(self, request: SipMessage) -> str:
        """An answer to its offer. If it has none, we offer, and its ACK answers."""
        assert self._negotiation
        if not request.body:
            return self._negotiation.offer()
        answer = self._negotiation.answer(request.text)
        self._agree(request)
        return answer

    def _accept(self, invite: Incoming, sdp: str) -> None:
        acknowledged = invite.finish(200, sdp)

        async def take_ack() -> None:
            try:
                if (ack := await acknowledged()) is None:
                    raise ValueError("it was not acknowledged")
                if not invite.request.body:
                    self._agree(ack)
            except ValueError as error:
                if not self.released.is_set():
                    log.warning("the call's set-up failed: %r", str(error)[:200])
                    self._leave("disconnected")

        self._start(take_ack)

    def _start(self, transaction: Callable[[], Awaitable[object]]) -> None:
        """Runs it among the server's tasks, where an exception would end every call."""

        async def run() -> None:
            try:
                await transaction()
            except Exception:
                log.exception("a SIP transaction failed")
                self._leave("disconnected")

        self._tasks.start_soon(run)

    def _agree(self, message: SipMessage) -> None:
        """Raises ValueError."""
        terms = terms_in(message.text)
        if (":" in terms.address[0]) != (":" in self._endpoint.bound[0]):
            raise ValueError("the audio is on another version of IP")
        # The first proxy notes where a request really came from, in the last Via. In a response,
        # that Via is our own.
        origin = message.via[-1].received if isinstance(message, SipRequest) else None
        self._media.agree(terms, (self.leg.peer[0], origin or ""))
        self._report(Hold(terms.on_hold))

    async def _open_media(self) -> Negotiation:
        port = await self._media.open(self._endpoint.bound[0], *self._settings.sip_rtp_ports)
        self._negotiation = Negotiation((self._endpoint.address_for(self.leg.peer)[0], port))
        return self._negotiation

    def _report(self, event: LineEvent) -> None:
        if self._arrived.qsize() < _MOST_WAITING:
            self._arrived.put_nowait(event)

    def _leave(self, reason: EndReason) -> None:
        self._end = self._end or reason
        self._arrived.put_nowait(None)

    async def _say_bye(self) -> None:
        self._is_up = False
        await self.leg.request("BYE")

    @abstractmethod
    async def _call_off(self, refusal: int) -> None:
        """Stops the ringing, if it is still going on."""
