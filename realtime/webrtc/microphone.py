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


class Microphone:
    """Owns the packets that wait for the session."""

    def __init__(self) -> None:
        streams = anyio.create_memory_object_stream[RtpPacket](_MOST_WAITING_PACKETS)
        self._arriving, self._waiting = streams
        self._decoder = Decoder()

    def take(self, packet: RtpPacket) -> None:
        """RTP has no back-pressure, so packets are dropped if the session falls 30 s behind."""
        with suppress(anyio.WouldBlock, anyio.ClosedResourceError):
            self._arriving.send_nowait(packet)

    async def feed(self, call: Call) -> None:
        async for packet in self._waiting:
            with call.handling_input():
                if pcm := self._decoder.decode(packet.payload, packet.timestamp):
                    await call.submit(AppendAudio(pcm, _FORMAT))

    def close(self) -> None:
        self._arriving.close()
        self._waiting.close()
