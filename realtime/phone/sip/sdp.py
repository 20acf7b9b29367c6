"""Agrees on a call's audio, by the offer and answer of RFC 3264."""

import secrets
from dataclasses import dataclass
from ipaddress import ip_address

from aiosipua import SdpMessage, SdpNegotiationError, build_sdp, negotiate_sdp, parse_sdp
from aiosipua.sdp import serialize_sdp

from antiphon.realtime.phone.codecs import CLOCK_RATE, CodecName
from antiphon.realtime.phone.sip.endpoint import Address

CODECS: dict[int, CodecName] = {9: "G722", 0: "PCMU", 8: "PCMA"}
"""By payload type, best first."""
OUR_KEY_TYPE = 101
_DIRECTIONS = ("sendrecv", "sendonly", "recvonly", "inactive")


@dataclass(frozen=True)
class Terms:
    """What the far end has asked for."""

    address: Address
    payload_type: int
    key_type: int | None
    """The payload type of its keypad events, if it has them."""
    on_hold: bool


def terms_in(text: str) -> Terms:
    """Reads an offer or an answer. Raises ValueError if we cannot have such a call."""
    description = _parsed(text)
    audio, address = description.audio, description.rtp_address
    if not (audio and address and 0 < address[1] < 2**16):
        raise ValueError("the SDP has no audio")
    if audio.proto not in ("RTP/AVP", "RTP/AVPF"):
        raise ValueError("the audio is not plain RTP; turn its encryption off")
    usable = [codec.payload_type for codec in audio.codecs if codec.payload_type in CODECS]
    if not usable:
        raise ValueError("the audio is neither G.711 nor G.722")
    key_types = (
        codec.payload_type
        for codec in audio.codecs
        if (codec.encoding_name.lower(), codec.clock_rate) == ("telephone-event", CLOCK_RATE)
        and 96 <= codec.payload_type < 128
    )
    host = ip_address(address[0])
    # An address of all zeros is the older way to put a call on hold.
    on_hold = audio.direction in ("sendonly", "inactive") or host.is_unspecified
    return Terms((str(host), address[1]), usable[0], next(key_types, None), on_hold)


class Negotiation:
    """Writes our descriptions. Their version goes up only when they change, as peers expect."""

    def __init__(self, own: Address) -> None:
        self._own = own
        self._id = self._version = secrets.randbelow(2**31)
        self._last = ""

    def offer(self) -> str:
        description = build_sdp(*self._own, 9, CODECS[9], dtmf_payload_type=OUR_KEY_TYPE)
        audio = description.media[0]
        audio.formats = [*map(str, CODECS), str(OUR_KEY_TYPE)]
        audio.attributes["rtpmap"][:1] = [f"{n} {name}/{CLOCK_RATE}" for n, name in CODECS.items()]
        return self._written(description)

    def answer(self, offer: str) -> str:
        """Raises ValueError."""
        terms = terms_in(offer)
        try:
            description, _ = negotiate_sdp(
                _parsed(offer), *self._own, [terms.payload_type], terms.key_type or 0
            )
        except SdpNegotiationError as error:
            raise ValueError(str(error)) from None
        return self._written(description)

    def _written(self, description: SdpMessage) -> str:
        description.origin.session_id = description.origin.session_version = str(self._id)
        if (unversioned := serialize_sdp(description)) != self._last:
            self._last = unversioned
            self._version += 1
        description.origin.session_version = str(self._version)
        return serialize_sdp(description)


def _parsed(text: str) -> SdpMessage:
    description = parse_sdp(text)
    if audio := description.audio:
        # We send 20 ms packets whatever is asked for, and the library would repeat the request.
        audio.attributes.pop("ptime", None)
        # A direction may be given for the whole session, where the library does not look.
        if not any(direction in audio.attributes for direction in _DIRECTIONS):
            audio.attributes |= {each: [] for each in _DIRECTIONS if each in description.attributes}
    return description
