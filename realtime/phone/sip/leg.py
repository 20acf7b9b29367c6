"""Our side of a SIP dialog: sends its requests by the right route, and proves who we are."""

import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Self
from urllib.parse import unquote

import anyio
from aiosipua import SipDigestAuth, SipMessage, SipRequest, SipResponse, parse_uri
from aiosipua.auth import answer_challenge
from aiosipua.dialog import Dialog
from aiosipua.utils import generate_tag

from antiphon.realtime.phone.sip.endpoint import (
    ALLOWED,
    GIVE_UP_S,
    Address,
    Endpoint,
    Incoming,
    follow_up,
    number_of,
    put_sdp,
    tag_in,
)

DEFAULT_PORT = 5060
_POLL_S = 0.05


def uri_in(header: str | None) -> str:
    """The address in a header such as From, less its display name and its tag."""
    unnamed = re.sub(r'^\s*"(?:[^"\\]|\\.)*"', "", header or "")
    bracketed = re.search(r"<([^<>\s]*)>", unnamed)
    return bracketed[1] if bracketed else "".join(unnamed.partition(";")[0].split())


def uri_of(target: str, server: str | None) -> str:
    """A number is called through the trunk, if there is one."""
    if target.startswith("sip:"):
        return target
    return f"sip:{target}@{server}" if server else f"tel:{target}"


def user_in(uri: str) -> str | None:
    """The number or the name in a sip: or tel: address."""
    scheme, _, rest = uri.partition(":")
    user = re.split("[@;]", rest)[0] if "@" in rest or scheme == "tel" else ""
    return unquote(user)[:256] or None


class Leg:
    def __init__(
        self, endpoint: Endpoint, dialog: Dialog, peer: Address, login: SipDigestAuth | None
    ) -> None:
        self.dialog = dialog
        self.peer = peer
        """Where requests are sent: the far end, or the nearest proxy on the way to it."""
        self.user = "antiphon"
        self.is_cancelled = False
        self._endpoint = endpoint
        self._login = login
        self._invite: SipRequest | None = None
        """Ours, until it has had its final response."""

    @classmethod
    def to(
        cls, endpoint: Endpoint, own: str, other: str, peer: Address, login: SipDigestAuth | None
    ) -> Self:
        dialog = Dialog(generate_tag() + generate_tag(), generate_tag(), "", own, other)
        # The far end may begin to number its requests at zero.
        dialog.remote_cseq = -1
        return cls(endpoint, dialog, peer, login)

    @classmethod
    def answering(cls, endpoint: Endpoint, invite: Incoming, login: SipDigestAuth | None) -> Self:
        request = invite.request
        own, other = (uri_in(request.get_header(name)) for name in ("To", "From"))
        dialog = Dialog(request.call_id or "", invite.tag, tag_in(request, "From"), own, other)
        dialog.remote_cseq = number_of(request)
        dialog.route_set = list(request.get_header_values("Record-Route"))
        leg = cls(endpoint, dialog, invite.source, login)
        leg.follow(request)
        return leg

    def follow(self, message: SipMessage) -> None:
        """Takes the far end's own address from one of its messages."""
        if not (contact := uri_in(message.get_header("Contact"))):
            return
        self.dialog.remote_target = contact
        # A request with one Via has passed no proxy, so its sender is the far end itself.
        if self.dialog.route_set or (isinstance(message, SipRequest) and len(message.via) == 1):
            return
        # No proxy has asked to stay on the route, so requests go straight to the far end. But one
        # behind NAT names an address that cannot be reached from outside.
        with suppress(ValueError):
            uri = parse_uri(contact)
            named, seen = ip_address(uri.host.strip("[]")), ip_address(self.peer[0])
            port = uri.port or DEFAULT_PORT
            fits = named.version == seen.version and named.is_loopback == seen.is_loopback
            # What follows a % names one of the sender's own network interfaces.
            fits = fits and named.is_global == seen.is_global and "%" not in uri.host
            if fits and 0 < port < 2**16:
                self.peer = (str(named), port)
                # A stranger who challenged us could guess at the password from our answer.
                self._login = self._login if named == seen else None

    async def request(
        self, method: str, headers: Mapping[str, str] | None = None, sdp: str = ""
    ) -> SipResponse:
        response = await self._send(method, headers or {}, sdp)
        # To answer the challenge would ring a telephone for a call that is over.
        is_withdrawn = method == "INVITE" and self.is_cancelled
        if self._login and response.status_code in (401, 407) and not is_withdrawn:
            uri = self.dialog.remote_target or self.dialog.remote_uri
            if proof := answer_challenge(self._login, response, response.status_code, method, uri):
                response = await self._send(method, {**(headers or {}), proof[0]: proof[1]}, sdp)
        return response

    async def invite(self, offer: str) -> SipResponse:
        """Begins the dialog, and acknowledges the answer."""
        response = await self.request("INVITE", {"Allow": ALLOWED}, offer)
        invite, self._invite = self._invite, None
        if invite and response.status_code < 300:
            dialog = self.dialog
            dialog.remote_tag = tag_in(response, "To")
            dialog.route_set = response.get_header_values("Record-Route")[::-1]
            self.follow(response)
            ack = self._new_request("ACK")
            ack.set_header("CSeq", f"{number_of(invite)} ACK")
            self._endpoint.send_and_remember(ack, self.peer, response)
        return response

    @property
    def is_ringing(self) -> bool:
        return self._invite is not None and self._endpoint.has_heard_of(self._invite)

    async def cancel(self) -> None:
        """Waits for the INVITE's first response, since a CANCEL that overtook it would be lost."""
        self.is_cancelled = True
        with anyio.move_on_after(GIVE_UP_S):
            while self._invite and not self.is_ringing:
                await anyio.sleep(_POLL_S)
        if self._invite and self.is_ringing:
            await self._endpoint.request(follow_up("CANCEL", self._invite), self.peer)

    async def _send(self, method: str, headers: Mapping[str, str], sdp: str) -> SipResponse:
        try:
            request = self._new_request(method)
        except OSError:
            # No route leads to the peer. RFC 3261 has such a failure count as this response.
            return SipResponse(status_code=503)
        if method != "BYE":
            request.set_header("Contact", self._endpoint.contact_for(self.peer, self.user))
        for name, value in headers.items():
            request.set_header(name, value)
        put_sdp(request, sdp)
        if method == "INVITE":
            self._invite = request
        return await self._endpoint.request(request, self.peer)

    def _new_request(self, method: str) -> SipRequest:
        host, port = self._endpoint.address_for(self.peer)
        return self.dialog.create_request(method, via_host=host, via_port=port)
