"""Opus in mono, cheap enough to run on the event loop.

aiortc's own codecs work in stereo, and pass each 20 ms to another thread and back. That costs more
than the coding does, and takes the time from the models. PyAV encodes, but its decoder cannot
be told of a lost packet, so libopus itself decodes.
"""

from fractions import Fraction
from typing import Any

import opuslib_next
from av import AudioFrame, CodecContext, Packet
from opuslib_next.api.decoder import packet_get_nb_frames, packet_get_samples_per_frame

from antiphon.realtime.calls.resequencer import LossMeter

FRAME_S = 0.02
RTP_RATE = 48_000
"""The clock of Opus timestamps, and the rate of decoded audio."""

_TICKS_PER_FRAME = round(FRAME_S * RTP_RATE)
_TIME_BASE = Fraction(1, RTP_RATE)
_FRAMES_TO_FALL_SILENT = 10
_EXPECTED_LOSS_PERCENT = 10
_SHORTEST_FRAME = RTP_RATE // 400
_LONGEST_PACKET = RTP_RATE * 120 // 1000


class Encoder:
    """Owns one outgoing stream's codec and timestamps."""

    def __init__(self, rate: int) -> None:
        self._codec = CodecContext.create("libopus", "w")
        self._codec.sample_rate = rate
        self._codec.layout = "mono"
        self._codec.format = "s16"
        self._codec.bit_rate = 40_000
        self._codec.options = {
            "application": "voip",
            "compression_level": "3",
            # Each packet also holds a coarse copy of the one before.
            "fec": "1",
            "packet_loss": str(_EXPECTED_LOSS_PERCENT),
        }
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
    """Owns one incoming stream's codec, and the time up to which it has been heard."""

    def __init__(self) -> None:
        self._codec = opuslib_next.Decoder(RTP_RATE, channels=1)
        self._loss = LossMeter(RTP_RATE)

    def decode(self, payload: bytes, timestamp: int) -> bytes:
        """16-bit samples up to the end of this packet, those of any lost before it included."""
        try:
            length = packet_get_nb_frames(payload) * packet_get_samples_per_frame(payload, RTP_RATE)
        except opuslib_next.OpusError:
            return b""
        if not 0 < length <= _LONGEST_PACKET:
            return b""
        lost = self._loss.lost_before(timestamp, length)
        # A longer gap is a pause in the sending, as when the caller is muted, and stays silent.
        mended = lost - lost % _SHORTEST_FRAME if lost <= _LONGEST_PACKET else 0
        before = self._samples(payload, mended, of_lost=True) if mended else b""
        return bytes(2 * (lost - mended)) + before + self._samples(payload, length)

    def _samples(self, payload: bytes, count: int, of_lost: bool = False) -> bytes:
        """Of lost audio, libopus takes the last frame from the copy in this packet, if there is
        one. The rest it conceals, by carrying on the sound that came before."""
        try:
            return bytes(self._codec.decode(payload, count, decode_fec=of_lost))
        except opuslib_next.OpusError:
            return bytes(2 * count)
