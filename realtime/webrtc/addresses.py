"""The addresses of a call's media: which the client is given, and which the server may send to.

ICE calls such an address a candidate, and SDP gives each a line of its own.
"""

from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

from aioice import Candidate
from aioice.candidate import candidate_foundation, candidate_priority

CANDIDATE = "a=candidate:"

_MOST_OFFERED = 16
_DISCARD_PORT = 9


def to_bind(host: str) -> list[str]:
    """An empty list stands for every interface."""
    if host.lower() == "localhost":
        return ["127.0.0.1"]
    return [] if host in ("", "0.0.0.0", "::") else [host]


def candidates_in(sdp: str) -> Iterator[Candidate]:
    """Those that are a UDP port at an IP address. A name would have to be looked up."""
    for line in sdp.splitlines():
        if line.startswith(CANDIDATE):
            with suppress(ValueError):
                candidate = Candidate.from_sdp(line.removeprefix(CANDIDATE))
                ip_address(candidate.host)
                if candidate.transport.lower() == "udp" and 0 < candidate.port < 2**16:
                    yield candidate


def of_client(offer: str, sender: str | None) -> list[Candidate]:
    """Where the client may be. `sender` is the address from which the offer was posted.

    Many clients post an offer before they know their addresses. A relay lets in every port of an
    address that the server has sent to, so the sender's is enough to open it.
    """
    guess = f"{CANDIDATE}sender 1 udp 1 {sender} {_DISCARD_PORT} typ host"
    distinct = {(each.host, each.port): each for each in candidates_in(f"{guess}\n{offer}")}
    return [each for each in distinct.values() if each.component == 1][:_MOST_OFFERED]


def is_public(host: str) -> bool:
    address = ip_address(host)
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_global and not address.is_multicast


def with_public(answer: str, public: IPv4Address | IPv6Address) -> str:
    """Adds each port at the address that one-to-one NAT gives it. The private address stays, for
    clients on the server's own network, which often cannot reach the public one."""
    lines = []
    for line in answer.splitlines():
        lines.append(line)
        for own in candidates_in(line):
            if own.type == "host" and ip_address(own.host).version == public.version:
                mapped = Candidate(
                    candidate_foundation("srflx", "udp", own.host),
                    own.component,
                    "udp",
                    candidate_priority(own.component, "srflx"),
                    str(public),
                    own.port,
                    "srflx",
                    related_address=own.host,
                    related_port=own.port,
                )
                lines.append(CANDIDATE + mapped.to_sdp())
    return "".join(f"{line}\r\n" for line in lines)
