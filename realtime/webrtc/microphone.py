"""The caller's audio packets, on their way into the session."""

from contextlib import suppress

import anyio
from aiortc.rtp import RtpPacket

from antiphon.engine.audio.pcm import AudioFormat
from antiphon.engine.session.commands import AppendAudio
from antiphon.realtime.calls.call import Call
from antiphon.realtime.webrtc.opus import RTP_RATE, Decoder

_FORMAT = AudioFormat("pcm16", RTP_RATE)
_MOST_WAITING_PACKETS = 1_500
_SHORTEST_GAP = RTP_RATE // 200
_LONGEST_GAP = RTP_RATE
_WRAP = 2**32


class Microphone:
    """Owns the packets that wait for the session, and the time up to which it has heard them."""

    def __init__(self) -> None:
        streams = anyio.create_memory_object_stream[RtpPacket](_MOST_WAITING_PACKETS)
        self._arriving, self._waiting = streams
        self._decoder = Decoder()
        self._heard_until: int | None = None

    def take(self, packet: RtpPacket) -> None:
        """RTP has no back-pressure, so packets are dropped if the session falls 30 s behind."""
        with suppress(anyio.WouldBlock, anyio.ClosedResourceError):
            self._arriving.send_nowait(packet)

    async def feed(self, call: Call) -> None:
        async for packet in self._waiting:
            with call.handling_input():
                if pcm := self._decoder.decode(packet.payload):
                    await call.submit(AppendAudio(self._place(packet.timestamp, pcm), _FORMAT))

    def close(self) -> None:
        self._arriving.close()
        self._waiting.close()

    def _place(self, timestamp: int, pcm: bytes) -> bytes:
        """The audio, after silence for any packets that were lost before it.

        Without the lost time, the echo canceller would lose its place in the reply.
        """
        gap = 0 if self._heard_until is None else (timestamp - self._heard_until) % _WRAP
        self._heard_until = timestamp + len(pcm) // 2
        # A gap of over half the clock's range is a step backwards.
        lost = min(gap, _LONGEST_GAP) if _SHORTEST_GAP < gap < _WRAP // 2 else 0
        return bytes(2 * lost) + pcm
