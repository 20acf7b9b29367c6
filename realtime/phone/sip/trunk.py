"""The PBX or trunk that `--sip-server` names: where it is, and our registration with it."""

import logging
import socket
from contextlib import suppress

import anyio
from aiosipua import SipResponse, parse_uri

from antiphon.realtime.phone.sip.access import Access, login_of
from antiphon.realtime.phone.sip.endpoint import Address, Endpoint
from antiphon.realtime.phone.sip.leg import DEFAULT_PORT, Leg, uri_in
from antiphon.realtime.settings import ServerSettings, is_loopback

log = logging.getLogger(__name__)

_ASKED_S = 300
_RETRY_S = 30
_KEEP_OPEN_S = 20
"""A NAT may forget a silent mapping after half a minute, and incoming calls would then be lost."""
_LEAVE_S = 1


async def addresses_of(uri: str, endpoint: Endpoint) -> list[Address]:
    """Raises OSError."""
    parsed = parse_uri(uri)
    host, port = parsed.host.strip("[]"), parsed.port or DEFAULT_PORT
    if port >= 2**16:
        raise OSError(f"there is no port {port}")
    try:
        found = await anyio.getaddrinfo(host, port, family=endpoint.family, type=socket.SOCK_DGRAM)
    except UnicodeError:
        raise OSError(f"{host} is not a host's name") from None
    if is_loopback(endpoint.bound[0]) and not is_loopback(str(found[0][4][0])):
        raise OSError(f"{host} cannot be reached from {endpoint.bound[0]}; set --sip-host")
    return [(str(each[4][0]), port) for each in found]


class Trunk:
    def __init__(self, endpoint: Endpoint, settings: ServerSettings, access: Access) -> None:
        self._endpoint = endpoint
        self._access = access
        self._server = f"sip:{settings.sip_server}"
        self._asked_s = _ASKED_S
        self._registered = False
        self._leg: Leg | None = None
        if settings.sip_user and settings.sip_register:
            account = f"sip:{settings.sip_user}@{settings.sip_server}"
            self._leg = Leg.to(endpoint, account, account, ("", 0), login_of(settings))
            self._leg.dialog.remote_target = self._server
            self._leg.user = settings.sip_user

    async def locate(self) -> Address:
        """Raises OSError."""
        addresses = await addresses_of(self._server, self._endpoint)
        self._access.server_addresses = {host for host, _ in addresses}
        return addresses[0]

    async def stay_in_touch(self) -> None:
        while True:
            peer, wait_s = None, _RETRY_S
            try:
                peer = await self.locate()
                wait_s = await self._register(self._leg, peer) if self._leg else _ASKED_S
            except (OSError, ValueError) as error:
                log.warning("cannot use --sip-server: %r", str(error)[:200])
            with anyio.move_on_after(wait_s):
                while True:
                    await anyio.sleep(_KEEP_OPEN_S)
                    if peer and self._registered:
                        self._endpoint.send(b"\r\n\r\n", peer)

    async def leave(self) -> None:
        if self._leg and self._registered:
            with anyio.move_on_after(_LEAVE_S, shield=True), suppress(OSError, ValueError):
                await self._leg.request("REGISTER", {"Expires": "0"})

    async def _register(self, leg: Leg, peer: Address) -> int:
        """Returns how long to wait before doing so again."""
        leg.peer = peer
        response = await leg.request("REGISTER", {"Expires": str(self._asked_s)})
        if response.status_code == 423:
            self._asked_s = int(response.get_header("Min-Expires") or _ASKED_S)
            response = await leg.request("REGISTER", {"Expires": str(self._asked_s)})
        was_registered, self._registered = self._registered, response.status_code < 300
        if not self._registered:
            hint = "; check --sip-user and --sip-password" * (
                response.status_code in (401, 403, 407)
            )
            log.warning("registering failed with SIP status %d%s", response.status_code, hint)
            return _RETRY_S
        if not was_registered:
            log.info("registered as %s", leg.dialog.local_uri)
        own = uri_in(self._endpoint.contact_for(peer, leg.user))
        return max(1, _granted_s(response, own, self._asked_s) // 2)


def _granted_s(response: SipResponse, own_contact: str, asked_s: int) -> int:
    """The response lists every telephone that the account has. A PBX may have rewritten ours."""
    listed = dict(zip(response.get_header_values("Contact"), response.contact, strict=True))
    ours = [each for text, each in listed.items() if uri_in(text) == own_contact] or listed.values()
    given = [each.params.get("expires") for each in ours] + [response.get_header("Expires")]
    return min([asked_s, *(int(each) for each in given if each)])
