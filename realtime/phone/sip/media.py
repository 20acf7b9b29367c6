"""A SIP call's audio and keys, as RTP on a port of its own."""

import asyncio
import math
import random
import secrets
from collections import deque
from collections.abc import Callable, Collection, Iterator
from typing import Any, cast

import anyio
from aiortp.dtmf import DTMF_EVENTS, EVENT_TO_DIGIT, DtmfEvent
from aiortp.packet import RtpPacket

from antiphon.engine.audio.pcm import Samples, silence
from antiphon.engine.audio.tones import KEY_S
from antiphon.realtime.phone.codecs import CLOCK_RATE, open_codec
from antiphon.realtime.phone.line import FRAME_S, Key, LineEvent, LineFailure, Played, Sound
from antiphon.realtime.phone.sip.endpoint import Address
from antiphon.realtime.phone.sip.sdp import CODECS, OUR_KEY_TYPE, Terms

_TICKS = round(FRAME_S * CLOCK_RATE)
_LARGEST_PACKET = 2_000
_MOST_LATE_S = 0.1
_MOVING_S = 1
"""After the far end has moved its audio, its old port may go on sending for this long."""
_PORTS_TRIED = 100
_COMFORT_NOISE = 13
_KEY_VOLUME = 10
_KEY_ENDS = 3
"""The end of a key is sent this often, in case a packet is lost."""


class Media(asyncio.DatagramProtocol):
    def __init__(self, report: Callable[[LineEvent], None]) -> None:
        self._report = report
        self._transport: asyncio.DatagramTransport | None = None
        self._terms: Terms | None = None
        self._codec = open_codec("PCMU")
        self._hosts: Collection[str] = ()
        self._far_end: Address | None = None
        """Where its packets really come from, once one has."""
        self._moving_until = -math.inf
        self._waiting: deque[Samples | str] = deque()
        """Frames, and the marks between them."""
        self._keys: deque[DtmfEvent | None] = deque()
        """One entry for each 20 ms. None is the gap between two keys."""
        self._keys_heard: deque[int] = deque(maxlen=16)
        """Each key comes in several packets, which have the same timestamp."""
        self._ssrc = secrets.randbits(32)
        self._number = secrets.randbits(15)
        self._timestamp = self._key_timestamp = secrets.randbits(31)

    @property
    def rate(self) -> int:
        return self._codec.format.rate

    async def open(self, host: str, first_port: int, last_port: int) -> int:
        """Returns the port. It is even, as RTP's are, and hard to guess."""
        ports = range(first_port + first_port % 2, last_port + 1, 2)
        loop = asyncio.get_running_loop()
        for port in random.SystemRandom().sample(ports, min(len(ports), _PORTS_TRIED)):
            try:
                await loop.create_datagram_endpoint(lambda: self, (host, port))
            except OSError:
                continue
            return port
        raise LineFailure("unreachable", "none of --sip-rtp-ports is free")

    def close(self) -> None:
        # The line and its media would otherwise keep each other in memory.
        self._report = lambda event: None
        if self._transport:
            self._transport.close()

    def agree(self, terms: Terms, hosts: Collection[str]) -> None:
        """Behind NAT, packets come from the peer's public address, which is among the `hosts`."""
        before, self._terms = self._terms, terms
        self._hosts = {terms.address[0], *hosts}
        if before and before.address != terms.address:
            self._far_end = None
            self._moving_until = anyio.current_time() + _MOVING_S
        if not before or before.payload_type != terms.payload_type:
            self._codec = open_codec(CODECS[terms.payload_type])
            self._waiting = deque(each for each in self._waiting if isinstance(each, str))

    # Receiving.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: tuple[str | Any, int]) -> None:
        terms, source = self._terms, (addr[0], addr[1])
        if terms is None or len(data) > _LARGEST_PACKET or not self._is_far_end(source, terms):
            return
        try:
            packet = RtpPacket.parse(data)
            # A peer that answers our offer with another number still sends by ours.
            is_key = packet.payload_type in (terms.key_type, OUR_KEY_TYPE)
            key = EVENT_TO_DIGIT.get(DtmfEvent.parse(packet.payload).event) if is_key else None
        except ValueError:
            return
        codec = CODECS.get(packet.payload_type)
        # Keys and comfort noise hold no audio, but take up a number in the stream.
        if not (codec or is_key or packet.payload_type == _COMFORT_NOISE):
            return
        self._far_end = source
        payload = packet.payload if codec else b""
        number = packet.sequence_number
        self._report(Sound(packet.ssrc, number, packet.timestamp, payload, codec or "PCMU"))
        if key and packet.timestamp not in self._keys_heard:
            self._keys_heard.append(packet.timestamp)
            self._report(Key(key))

    def _is_far_end(self, source: Address, terms: Terms) -> bool:
        """The first source keeps the call, unless packets come from the very address in the SDP."""
        if source in (terms.address, self._far_end):
            return True
        is_moving = asyncio.get_running_loop().time() < self._moving_until
        is_open = self._far_end is None or (is_moving and self._far_end != terms.address)
        return is_open and source[0] in self._hosts

    # Sending.

    def queue(self, frame_or_mark: Samples | str) -> None:
        self._waiting.append(frame_or_mark)

    def clear(self) -> None:
        self._waiting.clear()

    def press(self, keys: str) -> bool:
        if not (self._terms and self._terms.key_type):
            return False
        for key in keys:
            self._keys.extend(_key_packets(key))
        return True

    async def keep_sending(self) -> None:
        """Sends a packet every 20 ms, silent or not. That also keeps a NAT's mapping open."""
        due_at = anyio.current_time()
        while True:
            now = anyio.current_time()
            # After a stall, a burst of packets would only lengthen the far end's jitter buffer.
            skipped = round((now - due_at) / FRAME_S) if now > due_at + _MOST_LATE_S else 0
            due_at += (1 + skipped) * FRAME_S
            self._timestamp += (1 + skipped) * _TICKS
            await anyio.sleep_until(due_at)
            if self._terms:
                self._send_next(self._terms)

    def _send_next(self, terms: Terms) -> None:
        if self._keys and (event := self._keys.popleft()) and terms.key_type:
            if is_first := event.duration == _TICKS:
                self._key_timestamp = self._timestamp
            self._send(terms, terms.key_type, self._key_timestamp, event.serialize(), is_first)
            return
        while self._waiting and isinstance(self._waiting[0], str):
            self._report(Played(cast(str, self._waiting.popleft())))
        waiting = cast(Samples, self._waiting.popleft()) if self._waiting else None
        frame = silence(round(FRAME_S * self.rate)) if waiting is None else waiting
        self._send(terms, terms.payload_type, self._timestamp, self._codec.encode(frame), False)

    def _send(self, terms: Terms, kind: int, timestamp: int, payload: bytes, marker: bool) -> None:
        if self._transport and not (terms.on_hold or self._transport.is_closing()):
            self._number = (self._number + 1) % 2**16
            packet = RtpPacket(kind, marker, self._number, timestamp % 2**32, self._ssrc, payload)
            self._transport.sendto(packet.serialize(), self._far_end or terms.address)


def _key_packets(key: str) -> Iterator[DtmfEvent | None]:
    """A key as RFC 4733 has it: reports of how long it has been down, and then of its end."""
    frames = round(KEY_S / FRAME_S)
    for count in range(1, frames + _KEY_ENDS):
        yield DtmfEvent(DTMF_EVENTS[key], count >= frames, _KEY_VOLUME, min(count, frames) * _TICKS)
    yield from [None] * frames
