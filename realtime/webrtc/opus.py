"""Opus in mono, cheap enough to run on the event loop.

aiortc's own codecs work in stereo, and pass each 20 ms to another thread and back. That costs more
than the coding does, and takes the time from the models.
"""

from fractions import Fraction
from typing import Any

from av import AudioFrame, CodecContext, FFmpegError, Packet

FRAME_S = 0.02
RTP_RATE = 48_000
"""The clock of Opus timestamps, and the rate of decoded audio."""

_TICKS_PER_FRAME = round(FRAME_S * RTP_RATE)
_TIME_BASE = Fraction(1, RTP_RATE)
_FRAMES_TO_FALL_SILENT = 10


class Encoder:
    """Owns one outgoing stream's codec and timestamps."""

    def __init__(self, rate: int) -> None:
        self._codec = CodecContext.create("libopus", "w")
        self._codec.sample_rate = rate
        self._codec.layout = "mono"
        self._codec.format = "s16"
        self._codec.bit_rate = 40_000
        self._codec.options = {"application": "voip", "compression_level": "3"}
        self._frames = 0
        self._silent_frames = 0
        self._packet: Packet[Any]

    def encode(self, pcm: bytes) -> "Packet[Any]":
        """Takes one frame of 16-bit samples. The packet is good until the next call."""
        self._silent_frames = 0 if pcm.strip(b"\0") else self._silent_frames + 1
        # Once the last sound has died away, one packet serves for the rest of the silence.
        if self._silent_frames <= _FRAMES_TO_FALL_SILENT:
            frame = AudioFrame(format="s16", layout="mono", samples=len(pcm) // 2)
            frame.planes[0].update(pcm)
            frame.sample_rate = self._codec.sample_rate
            (self._packet,) = self._codec.encode(frame)
            self._packet.time_base = _TIME_BASE
        self._packet.pts = self._frames * _TICKS_PER_FRAME
        self._frames += 1
        return self._packet


class Decoder:
    """Owns one incoming stream's codec."""

    def __init__(self) -> None:
        self._codec = CodecContext.create("libopus", "r")
        self._codec.sample_rate = RTP_RATE
        self._codec.layout = "mono"
        self._codec.format = "s16"

    def decode(self, payload: bytes) -> bytes:
        """16-bit samples, of which a damaged packet gives none."""
        try:
            frames = self._codec.decode(Packet(payload))
        except FFmpegError:
            return b""
        return b"".join(bytes(frame.planes[0])[: 2 * frame.samples] for frame in frames)
