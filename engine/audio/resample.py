"""Sample rate conversion whose result does not depend on how the stream is cut."""

from typing import cast

import numpy as np
from av import AudioFrame, AudioResampler

from antiphon.engine.audio.pcm import Samples, silence

# libswresample gives out each sample as soon as its filter allows. soxr, the usual choice, works in
# blocks, and so holds back 21 ms of a stream at 24 kHz and 63 ms of one at 8 kHz.
_TAPS = 64
_OPTIONS = {"filter_size": str(_TAPS), "cutoff": "0.95", "phase_shift": "8"}


def resample(samples: Samples, source_rate: int, target_rate: int) -> Samples:
    return Resampler(source_rate, target_rate).push(samples, last=True)


class Resampler:
    """Converts a stream, and holds back about 32 samples of the lower rate: 4 ms at 8 kHz.

    `last` gives out what is held back. Whatever is pushed after that begins a new stream.
    """

    def __init__(self, source_rate: int, target_rate: int) -> None:
        self._source_rate = source_rate
        self._target_rate = target_rate
        self._restart()

    def push(self, samples: Samples, last: bool = False) -> Samples:
        if self._source_rate == self._target_rate:
            return samples
        self._taken += len(samples)
        if not (last and self._taken):
            return self._convert(samples)
        # Silence drives the end out. The library's own flush loses a stream of a few samples.
        owed = round(self._taken * self._target_rate / self._source_rate) - self._given
        padding = silence(2 * _TAPS * (1 + self._source_rate // self._target_rate))
        converted = self._convert(np.concatenate([samples, padding]))[:owed]
        self._restart()
        return converted

    def flush(self) -> Samples:
        return self.push(silence(), last=True)

    def _restart(self) -> None:
        self._stream = AudioResampler("flt", "mono", self._target_rate, options=_OPTIONS, threads=1)
        self._taken = 0
        self._given = 0

    def _convert(self, samples: Samples) -> Samples:
        if not len(samples):
            return silence()
        # The planes are used directly, since the library's array helpers cost more than the filter.
        frame = AudioFrame("flt", "mono", len(samples))
        frame.planes[0].update(samples.astype(np.float32, copy=False).tobytes())
        frame.sample_rate = self._source_rate
        parts = [
            np.frombuffer(cast(bytes, each.planes[0]), np.float32, each.samples)
            for each in self._stream.resample(frame)
        ]
        self._given += sum(map(len, parts))
        return np.concatenate([silence(), *parts])
