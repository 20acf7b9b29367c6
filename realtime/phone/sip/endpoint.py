"""The SIP port. It makes UDP dependable by repeating messages until they are answered.

These are the transactions of RFC 3261, section 17.
"""

import asyncio
import logging
import socket
from collections.abc import Callable, Coroutine, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

import anyio
from aiosipua import SipMessage, SipRequest, SipResponse
from aiosipua.dialog import Dialog
from aiosipua.message import missing_required_headers
from aiosipua.utils import format_addr, generate_tag

log = logging.getLogger(__name__)

Address = tuple[str, int]
AwaitAck = Callable[[], Coroutine[Any, Any, SipRequest | None]]
"""Repeats a final response until its ACK comes. Returns the ACK, unless none did."""

ALLOWED = "INVITE, ACK, BYE, CANCEL, OPTIONS, UPDATE, INFO, NOTIFY"
GIVE_UP_S = 32
_FIRST_GAP_S = 0.5
_LONGEST_GAP_S = 4
_MOST_REMEMBERED = 20_000
_MOST_WAITING = 1_000


@dataclass
class _Awaited:
    """What a message that we sent is waiting for."""

    heard: anyio.Event = field(default_factory=anyio.Event)
    finished: anyio.Event = field(default_factory=anyio.Event)
    answer: SipMessage | None = None


class Endpoint(asyncio.DatagramProtocol):
    def __init__(self, public_ip: str | None, on_request: Callable[["Incoming"], None]) -> None:
        self._public_ip = public_ip
        self._on_request = on_request
        self._awaited: dict[Hashable, _Awaited] = {}
        self._repeats: dict[Hashable, tuple[float, bytes, Address]] = {}
        """What to send once more if a message comes once more, with its time. Oldest first."""
        self._arrived = asyncio.Queue[tuple[bytes, Address]](_MOST_WAITING)
        self._transport: asyncio.DatagramTransport

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    @property
    def bound(self) -> Address:
        return self._transport.get_extra_info("sockname")[:2]  # type: ignore[no-any-return]

    @property
    def family(self) -> socket.AddressFamily:
        return socket.AF_INET6 if ":" in self.bound[0] else socket.AF_INET

    def address_for(self, peer: Address) -> Address:
        """How that peer can reach this port."""
        host, port = self.bound
        if self._public_ip or host not in ("0.0.0.0", "::"):
            return self._public_ip or host, port
        # Connecting a UDP socket sends nothing, and shows which interface leads there.
        with socket.socket(self.family, socket.SOCK_DGRAM) as probe:
            probe.connect(peer)
            return probe.getsockname()[0], port

    def contact_for(self, peer: Address, user: str = "antiphon") -> str:
        return f"<sip:{user}@{format_addr(*self.address_for(peer))}>"

    def send(self, data: bytes, address: Address) -> None:
        if not self._transport.is_closing():
            self._transport.sendto(data, address)

    def send_and_remember(self, message: SipMessage, address: Address, answers: SipMessage) -> None:
        now = anyio.current_time()
        while self._repeats:
            oldest = next(iter(self._repeats))
            if len(self._repeats) < _MOST_REMEMBERED and self._repeats[oldest][0] > now - GIVE_UP_S:
                break
            del self._repeats[oldest]
        self._repeats.pop(_identity(answers), None)
        self._repeats[_identity(answers)] = (now, bytes(message), address)
        self.send(bytes(message), address)

    async def request(self, request: SipRequest, address: Address) -> SipResponse:
        """Returns the final response, or one of status 408 if none comes."""
        key = _transaction(request)
        awaited = self._awaited[key] = _Awaited()
        try:
            # A telephone may ring for minutes, so any response ends the repeating of an INVITE.
            enough = awaited.heard if request.method == "INVITE" else awaited.finished
            self.send(bytes(request), address)
            if not await self._repeat(request, address, enough):
                return SipResponse(status_code=408, reason_phrase="Request Timeout")
            await awaited.finished.wait()
        finally:
            del self._awaited[key]
        response = cast(SipResponse, awaited.answer)
        if request.method == "INVITE" and response.status_code >= 300:
            ack = follow_up("ACK", request)
            ack.set_header("To", response.get_header("To") or "")
            self.send_and_remember(ack, address, response)
        return response

    def has_heard_of(self, request: SipRequest) -> bool:
        """Whether a request that is waiting for its final response has had an earlier one."""
        awaited = self._awaited.get(_transaction(request))
        return awaited is not None and awaited.heard.is_set()

    def expect_ack(self, response: SipResponse, address: Address) -> AwaitAck:
        # The ACK may arrive before a new task has had its first turn, so it is expected from now.
        key = _acknowledged(response)
        awaited = self._awaited[key] = _Awaited()

        async def wait() -> SipRequest | None:
            try:
                await self._repeat(response, address, awaited.finished)
            finally:
                self._awaited.pop(key, None)
            return cast(SipRequest | None, awaited.answer)

        return wait

    async def _repeat(self, message: SipMessage, address: Address, until: anyio.Event) -> bool:
        gap_s = _FIRST_GAP_S
        with anyio.move_on_after(GIVE_UP_S):
            while not until.is_set():
                with anyio.move_on_after(gap_s) as silence:
                    await until.wait()
                if silence.cancelled_caught:
                    self.send(bytes(message), address)
                gap_s = min(2 * gap_s, _LONGEST_GAP_S)
        return until.is_set()

    def datagram_received(self, data: bytes, addr: tuple[str | Any, int]) -> None:
        # In a flood some are dropped. A real peer sends its own again.
        with suppress(asyncio.QueueFull):
            self._arrived.put_nowait((data, (addr[0], addr[1])))

    async def keep_reading(self) -> None:
        while True:
            await anyio.lowlevel.checkpoint()
            data, source = await self._arrived.get()
            try:
                message = SipMessage.parse(data)
                if not missing_required_headers(cast(SipRequest, message)):
                    self._dispatch(message, source)
            except (ValueError, OSError) as error:
                log.debug("a bad SIP message from %s: %r", source[0], str(error)[:200])
            except Exception:
                log.exception("a SIP message from %s could not be handled", source[0])

    def _dispatch(self, message: SipRequest | SipResponse, source: Address) -> None:
        if repeat := self._repeats.get(_identity(message)):
            self.send(*repeat[1:])
        elif isinstance(message, SipResponse):
            self._settle(_transaction(message), message, message.status_code >= 200)
        elif message.method == "ACK":
            self._settle(_acknowledged(message), message, True)
        else:
            self._on_request(Incoming(self, message, source))

    def _settle(self, key: Hashable, message: SipMessage, is_final: bool) -> None:
        if (awaited := self._awaited.get(key)) and not awaited.finished.is_set():
            awaited.heard.set()
            if is_final:
                awaited.answer = message
                awaited.finished.set()


class Incoming:
    """A request, and the means to answer it. Answers go to where it came from, as NAT needs."""

    def __init__(self, endpoint: Endpoint, request: SipRequest, source: Address) -> None:
        self.request = request
        self.source = source
        self.tag = tag_in(request, "To") or generate_tag()
        self._endpoint = endpoint

    def refuse(self, status: int, headers: Mapping[str, str] | None = None) -> None:
        """For a sender who may be a stranger, and so must not be able to make us keep anything."""
        self._endpoint.send(bytes(self._response(status, headers or {})), self.source)

    def respond(self, status: int, sdp: str = "") -> SipResponse:
        response = self._response(status, {})
        if 100 < status < 300 and self.request.method in ("INVITE", "UPDATE"):
            response.set_header("Contact", self._endpoint.contact_for(self.source))
            for route in self.request.get_header_values("Record-Route"):
                response.add_header("Record-Route", route)
        put_sdp(response, sdp)
        self._endpoint.send_and_remember(response, self.source, self.request)
        return response

    def finish(self, status: int, sdp: str = "") -> AwaitAck:
        """Gives an INVITE its final response. The function that it returns must be run."""
        return self._endpoint.expect_ack(self.respond(status, sdp), self.source)

    def _response(self, status: int, headers: Mapping[str, str]) -> SipResponse:
        dialog = Dialog(self.request.call_id or "", self.tag)
        response = dialog.create_response(self.request, status)
        response.reason_phrase = response.reason_phrase or "Refused"
        top, *others = response.via
        if "rport" in top.params:
            top.params["rport"] = str(self.source[1])
        top.params["received"] = self.source[0]
        response.via = [top, *others]
        for name, value in {"Allow": ALLOWED, **headers}.items():
            response.set_header(name, value)
        return response


def put_sdp(message: SipMessage, sdp: str) -> None:
    if sdp:
        message.text = sdp
        message.content_type = "application/sdp"


def tag_in(message: SipMessage, header: str) -> str:
    address = message.to_addr if header == "To" else message.from_addr
    return (address and address.tag) or ""


def follow_up(method: str, invite: SipRequest) -> SipRequest:
    """A CANCEL, or the ACK of a refusal. Both are part of the INVITE's own transaction."""
    request = SipRequest(method=method, uri=invite.uri)
    for name in ("Via", "From", "To", "Call-ID", "Route", "Max-Forwards"):
        for value in invite.get_header_values(name):
            request.add_header(name, value)
    request.set_header("CSeq", f"{number_of(invite)} {method}")
    return request


def number_of(message: SipMessage) -> int:
    return message.cseq.seq if message.cseq else 0


def _transaction(message: SipMessage) -> Hashable:
    """The same for a request and its responses."""
    return message.via[0].branch, message.call_id, str(message.cseq)


def _identity(message: SipMessage) -> Hashable:
    """The same for a message and its repetitions."""
    status = message.status_code if isinstance(message, SipResponse) else None
    return _transaction(message), status


def _acknowledged(message: SipMessage) -> Hashable:
    """The same for a final response and its ACK."""
    return message.call_id, tag_in(message, "To"), number_of(message)
