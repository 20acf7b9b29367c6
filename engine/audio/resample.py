"""Sample rate conversion whose result does not depend on how the stream is cut."""

import numpy as np
import soxr

from antiphon.engine.audio.pcm import Samples, silence


def resample(samples: Samples, source_rate: int, target_rate: int) -> Samples:
    return Resampler(source_rate, target_rate).push(samples, last=True)


class Resampler:
    """One stream. Its filter holds a few milliseconds back until `last`."""

    def __init__(self, source_rate: int, target_rate: int) -> None:
        self._stream = (
            None
            if source_rate == target_rate
            else soxr.ResampleStream(source_rate, target_rate, 1, dtype="float32")
        )

    def push(self, samples: Samples, last: bool = False) -> Samples:
        if self._stream is None:
            return samples
        converted: Samples = self._stream.resample_chunk(
            np.ascontiguousarray(samples, np.float32), last=last
        )
        return converted

    def flush(self) -> Samples:
        return self.push(silence(), last=True)
