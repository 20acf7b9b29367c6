"""Answers an SDP offer with aiortc, set up as a server needs it.

aiortc has no settings for two of these needs, so `bind_to` and `divert` reach into it. The
`webrtc` extra is pinned to the releases that the tests have seen them work with.
"""

import logging
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from aioice import Candidate
from aiortc import (
    MediaStreamTrack,
    RTCConfiguration,
    RTCIceServer,
    RTCPeerConnection,
    RTCRtpCodecCapability,
    RTCRtpReceiver,
    RTCRtpTransceiver,
    RTCSessionDescription,
)
from aiortc.jitterbuffer import JitterFrame
from aiortc.rtcicetransport import candidate_from_aioice
from aiortc.rtp import RtpPacket

from antiphon.realtime.calls.resequencer import Resequencer
from antiphon.realtime.errors import WireError
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.webrtc import addresses

log = logging.getLogger(__name__)

_LONGEST_OFFER = 65_536
_MOST_LINES = 1_000
_MOST_MEDIA = 4

TakePacket = Callable[[RtpPacket], None]


def new_connection(settings: ServerSettings | None = None) -> RTCPeerConnection:
    servers = []
    if settings and settings.webrtc_stun_url:
        servers.append(RTCIceServer(settings.webrtc_stun_url))
    if settings and settings.webrtc_turn_url and settings.webrtc_send_first:
        servers.append(RTCIceServer(settings.webrtc_turn_url, *settings.turn_login))
    # Given no list at all, aiortc would contact Google's STUN server.
    return RTCPeerConnection(RTCConfiguration(iceServers=servers))


async def answer(
    connection: RTCPeerConnection,
    offer: str,
    sender: str | None,
    voice: MediaStreamTrack,
    hear: TakePacket,
    settings: ServerSettings,
) -> str:
    """The SDP answer to an offer that was posted from the address `sender`. Raises WireError."""
    lines = offer.splitlines()
    if len(offer) > _LONGEST_OFFER or len(lines) > _MOST_LINES:
        raise _bad_offer(f"it may have {_LONGEST_OFFER} characters in {_MOST_LINES} lines")
    if sum(line.startswith("m=") for line in lines) > _MOST_MEDIA:
        raise _bad_offer(f"it may have {_MOST_MEDIA} media")
    audio = _add_audio(connection, voice)
    divert(audio.receiver, hear)
    try:
        await connection.setRemoteDescription(RTCSessionDescription(_pruned(lines), "offer"))
        if audio.mid is None or audio.stopped:
            raise ValueError("it has no audio in Opus")
        # aiortc would decode any other media into a queue that nobody reads.
        for other in connection.getTransceivers():
            if other is not audio and not other.stopped:
                other.direction = "inactive"
        bind_to(connection, addresses.to_bind(settings.media_host), guarded=True)
        if settings.webrtc_send_first:
            ice = audio.receiver.transport.transport
            for candidate in addresses.of_client(offer, sender):
                await ice.addRemoteCandidate(candidate_from_aioice(candidate))
        await connection.setLocalDescription()
    except Exception as error:  # aiortc's parser fails in many ways, and has no error of its own.
        raise _bad_offer(str(error)[:200] or "it is not valid SDP") from error
    sdp = _asking_for_redundancy(connection.localDescription.sdp)
    _check_addresses(sdp, settings)
    public = settings.webrtc_public_ip
    return addresses.with_public(sdp, public) if public else sdp


def bind_to(connection: RTCPeerConnection, hosts: list[str], guarded: bool = False) -> None:
    """Left alone, or given no hosts, aiortc opens a port on every interface but loopback.

    Ports that are `guarded` send first only to public addresses.
    """
    transports = [each.receiver.transport for each in connection.getTransceivers()]
    if connection.sctp:
        transports.append(connection.sctp.transport)
    for transport in transports:
        ice: Any = transport.transport._connection
        ice.get_component_candidates = partial(_gather, ice, hosts, guarded)


async def _gather(
    ice: Any, hosts: list[str], guarded: bool, component: int, addresses: list[str]
) -> Any:
    candidates = await type(ice).get_component_candidates(ice, component, hosts or addresses)
    for own in candidates:
        # A client has the relay's login too, so it gains nothing by what the server sends there.
        if guarded and own.type != "relay":
            own.can_pair_with = partial(_may_send_first, own)
    return candidates


def _may_send_first(own: Candidate, offered: Candidate) -> bool:
    """No offer can have the server probe its own network. A client that is there sends first."""
    return addresses.is_public(offered.host) and Candidate.can_pair_with(own, offered)


def _check_addresses(sdp: str, settings: ServerSettings) -> None:
    """aioice passes over a port that it cannot open, and a relay that fails, without a word."""
    kinds = {candidate.type for candidate in addresses.candidates_in(sdp)}
    if settings.webrtc_send_first and settings.webrtc_turn_url and "relay" not in kinds:
        log.warning("the TURN server gave no relay; check its address and --webrtc-turn-login")
    if not kinds:
        message = "the server cannot open a UDP port; --webrtc-host must be an address of its own"
        raise WireError("webrtc_unavailable", message, status=503)


def _pruned(lines: list[str]) -> str:
    """The offer without its candidates, which would have the server probe any address they name.

    The server learns the client's address from the client's own connectivity checks instead.
    Requests for feedback go too: audio needs none, and aiortc matches each with every codec.
    """
    dropped = ("a=candidate", "a=end-of-candidates", "a=rtcp-fb")
    return "".join(f"{line}\r\n" for line in lines if line and not line.startswith(dropped))


def _asking_for_redundancy(sdp: str) -> str:
    """A browser adds forward error correction to its Opus only if the answer asks (RFC 7587)."""
    return re.sub(r"a=rtpmap:(\d+) opus/.*\n", r"\g<0>a=fmtp:\1 useinbandfec=1\r\n", sdp)


def _add_audio(connection: RTCPeerConnection, voice: MediaStreamTrack) -> RTCRtpTransceiver:
    """The offer's first audio will be matched with this."""
    audio = connection.addTransceiver(voice, "sendrecv")
    audio.setCodecPreferences([RTCRtpCodecCapability("audio/opus", 48_000, channels=2)])
    return audio


def divert(receiver: RTCRtpReceiver, take: TakePacket) -> None:
    """Hands each packet to `take`, in order, in place of aiortc's jitter buffer and decoder.

    That buffer delays all audio by 80 ms, and by 300 ms after a lost packet. The session needs no
    steady rhythm, only the right order.
    """
    setattr(receiver, "_RTCRtpReceiver__jitter_buffer", _InOrder(take))  # noqa: B010


class _InOrder:
    """Has the one method by which aiortc uses a jitter buffer, and leaves it nothing to decode."""

    def __init__(self, take: TakePacket) -> None:
        self._take = take
        self._resequencer = Resequencer[RtpPacket]()

    def add(self, packet: RtpPacket, retransmitted: bool = False) -> tuple[bool, list[JitterFrame]]:
        for ready in self._resequencer.add(packet.sequence_number, packet):
            # A packet of padding alone takes a number, and would tell a decoder to stop.
            if ready.payload:
                self._take(ready)
        return False, []


def _bad_offer(reason: str) -> WireError:
    return WireError("invalid_offer", f"the offer cannot be used: {reason}", "sdp")
