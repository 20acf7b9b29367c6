"""Answers an SDP offer with aiortc, set up as a server needs it.

aiortc has no settings for two of these needs, so `bind_to` and `divert` reach into it. The
`webrtc` extra is pinned to the releases that the tests have seen them work with.
"""

import re
from collections.abc import Callable
from functools import partial
from ipaddress import ip_address
from typing import Any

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
from aiortc.rtp import RtpPacket

from antiphon.realtime.calls.resequencer import Resequencer
from antiphon.realtime.errors import WireError
from antiphon.realtime.settings import ServerSettings

_LONGEST_OFFER = 65_536
_MOST_LINES = 1_000
_MOST_MEDIA = 4

TakePacket = Callable[[RtpPacket], None]


def new_connection(stun_url: str | None = None) -> RTCPeerConnection:
    # Given no list at all, aiortc would contact Google's STUN server.
    servers = [RTCIceServer(stun_url)] if stun_url else []
    return RTCPeerConnection(RTCConfiguration(iceServers=servers))


async def answer(
    connection: RTCPeerConnection,
    offer: str,
    voice: MediaStreamTrack,
    hear: TakePacket,
    settings: ServerSettings,
) -> str:
    """The answer's SDP. Raises WireError."""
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
        if addresses := _addresses(settings.host):
            bind_to(connection, addresses)
        await connection.setLocalDescription()
    except Exception as error:  # aiortc's parser fails in many ways, and has no error of its own.
        raise _bad_offer(str(error)[:200] or "it is not valid SDP") from error
    return _advertised(connection.localDescription.sdp, settings)


def bind_to(connection: RTCPeerConnection, addresses: list[str]) -> None:
    """Left alone, aiortc opens a port on every interface but loopback."""
    transports = [each.receiver.transport for each in connection.getTransceivers()]
    if connection.sctp:
        transports.append(connection.sctp.transport)
    for transport in transports:
        ice: Any = transport.transport._connection
        ice.get_component_candidates = partial(_gather, ice, addresses)


async def _gather(ice: Any, ours: list[str], component: int, addresses: list[str]) -> Any:
    return await type(ice).get_component_candidates(ice, component, ours)


def _addresses(host: str) -> list[str]:
    """Media is served where HTTP is. An empty list stands for every interface."""
    if host.lower() == "localhost":
        return ["127.0.0.1"]
    return [] if host in ("", "0.0.0.0", "::") else [host]


def _pruned(lines: list[str]) -> str:
    """The offer without its candidates, which would have the server probe any address they name.

    The server learns the client's address from the client's own connectivity checks instead.
    Requests for feedback go too: audio needs none, and aiortc matches each with every codec.
    """
    dropped = ("a=candidate", "a=end-of-candidates", "a=rtcp-fb")
    return "".join(f"{line}\r\n" for line in lines if line and not line.startswith(dropped))


def _advertised(sdp: str, settings: ServerSettings) -> str:
    """Behind one-to-one NAT, clients must be given the public address and not the private one."""
    if (public := settings.webrtc_public_ip) is None:
        return sdp

    def rewritten(candidate: re.Match[str]) -> str:
        same_family = ip_address(candidate[2]).version == public.version
        return f"{candidate[1]}{public}" if same_family else candidate[0]

    return re.sub(r"^(a=candidate:(?:\S+ ){4})(\S+)", rewritten, sdp, flags=re.MULTILINE)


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
