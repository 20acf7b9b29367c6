"""G.711 and G.722. Each takes one byte for each tick of an 8 kHz clock, which keeps framing simple.

G.722 packs two samples into that byte, and so carries audio at 16 kHz.
"""

from typing import Literal, Protocol

import av
from av.audio.codeccontext import AudioCodecContext

from antiphon.engine.audio.pcm import AudioFormat, Encoding, Samples, encode

CodecName = Literal["PCMU", "PCMA", "G722"]
CLOCK_RATE = 8_000


class Codec(Protocol):
    format: AudioFormat
    """Of what `decode` returns. Its rate is that of the samples that `encode` takes."""

    def decode(self, payload: bytes) -> bytes: ...

    def encode(self, samples: Samples) -> bytes: ...


def open_codec(name: CodecName) -> Codec:
    return _G722() if name == "G722" else _G711("alaw" if name == "PCMA" else "ulaw")


class _G711:
    def __init__(self, encoding: Encoding) -> None:
        self.format = AudioFormat(encoding, CLOCK_RATE)

    def decode(self, payload: bytes) -> bytes:
        """A session reads G.711 as it is."""
        return payload

    def encode(self, samples: Samples) -> bytes:
        return encode(samples, self.format.encoding)


class _G722:
    def __init__(self) -> None:
        self.format = AudioFormat("pcm16", 2 * CLOCK_RATE)
        self._decoder = self._context("r")
        self._encoder = self._context("w")

    def decode(self, payload: bytes) -> bytes:
        frames = self._decoder.decode(av.Packet(payload))
        return b"".join(bytes(frame.planes[0])[: 2 * frame.samples] for frame in frames)

    def encode(self, samples: Samples) -> bytes:
        frame = av.AudioFrame("s16", "mono", len(samples))
        frame.planes[0].update(encode(samples))
        frame.sample_rate = self.format.rate
        return b"".join(map(bytes, self._encoder.encode(frame)))

    def _context(self, mode: Literal["r", "w"]) -> AudioCodecContext:
        context = av.CodecContext.create("g722", mode)
        context.format, context.layout, context.sample_rate = "s16", "mono", self.format.rate
        return context
