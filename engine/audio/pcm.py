"""Raw sample formats to and from the engine's own: mono float32 in [-1, 1]."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import numpy.typing as npt

Samples = npt.NDArray[np.float32]
Encoding = Literal["pcm16", "float32", "ulaw", "alaw"]

INPUT_RATE = 16_000
"""What voice detection, ASR and duplex models hear."""
OUTPUT_RATE = 24_000
"""What every voice speaks."""

_WIDTH: dict[Encoding, int] = {"pcm16": 2, "float32": 4, "ulaw": 1, "alaw": 1}


@dataclass(frozen=True)
class AudioFormat:
    encoding: Encoding = "pcm16"
    rate: int = OUTPUT_RATE

    @property
    def bytes_per_second(self) -> int:
        return self.rate * _WIDTH[self.encoding]


def silence(count: int = 0) -> Samples:
    return np.zeros(count, np.float32)


def _g711_levels(encoding: Encoding) -> Samples:
    """The level of each of the 256 codes: a sign, a 3-bit exponent and a 4-bit mantissa."""
    bits = np.arange(256) ^ (0xFF if encoding == "ulaw" else 0x55)
    exponent = (bits >> 4) & 7
    mantissa = bits & 15
    top = bits >= 128
    if encoding == "ulaw":
        size = ((mantissa * 8 + 132) << exponent) - 132
        negative = top
    else:
        size = np.where(exponent, ((mantissa * 16 + 264) << exponent) >> 1, mantissa * 16 + 8)
        negative = ~top
    return np.asarray(np.where(negative, -size, size) / 32768, np.float32)


_G711: dict[Encoding, Samples] = {"ulaw": _g711_levels("ulaw"), "alaw": _g711_levels("alaw")}
_G711_CODES = {name: np.argsort(levels).astype(np.uint8) for name, levels in _G711.items()}
"""The codes in order of their level."""
_G711_BOUNDS = {
    name: np.convolve(np.sort(each), [0.5, 0.5], "valid").astype(np.float32)
    for name, each in _G711.items()
}
"""The levels half-way between neighbouring codes."""


def encode(samples: Samples, encoding: Encoding = "pcm16") -> bytes:
    if encoding == "float32":
        return samples.astype("<f4").tobytes()
    if encoding == "pcm16":
        return np.clip(np.rint(samples * 32768), -32768, 32767).astype("<i2").tobytes()
    return _G711_CODES[encoding][_G711_BOUNDS[encoding].searchsorted(samples)].tobytes()


class PcmDecoder:
    """Decodes a byte stream cut anywhere: part of a sample waits for the rest."""

    def __init__(self, encoding: Encoding = "pcm16") -> None:
        self._encoding = encoding
        self._spare = b""

    def decode(self, data: bytes) -> Samples:
        data = self._spare + data
        whole = len(data) - len(data) % _WIDTH[self._encoding]
        self._spare = data[whole:]
        data = data[:whole]
        if self._encoding == "pcm16":
            return np.frombuffer(data, "<i2").astype(np.float32) / np.float32(32768)
        if self._encoding == "float32":
            # One NaN would poison every filter downstream for the rest of the call.
            return np.asarray(np.nan_to_num(np.frombuffer(data, "<f4")).clip(-1, 1), np.float32)
        return _G711[self._encoding][np.frombuffer(data, np.uint8)]
