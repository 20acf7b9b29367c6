"""The segment of a voice that makes a whole clause at once, and so has nothing left to decode."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass

import numpy as np

from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples
from antiphon.engine.tts.trim import AUDIBLE
from antiphon.engine.tts.voice import Framing

_BLOCK = 600
FRAMING = Framing(_BLOCK / OUTPUT_RATE, smallest=8, steady=32)


@dataclass(frozen=True)
class FinishedClause:
    """A frame is a block of its samples, which are at 24 kHz."""

    audio: Samples
    word_starts: Sequence[float]

    async def talk(self) -> AsyncGenerator[Samples]:
        for start in range(0, len(self.audio), _BLOCK):
            yield self.audio[start : start + _BLOCK]

    async def code2wav(self, frames: Sequence[Samples]) -> Samples:
        return np.concatenate(frames)


def audible_span(audio: Samples) -> tuple[float, float]:
    """Seconds to the first sound and to the last."""
    loud = np.flatnonzero(np.abs(audio) > AUDIBLE) / OUTPUT_RATE
    return (float(loud[0]), float(loud[-1])) if loud.size else (0.0, 0.0)
