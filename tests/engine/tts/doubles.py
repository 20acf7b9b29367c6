"""A voice that hums on a controlled clock, for tests of what surrounds a back end."""

from contextlib import asynccontextmanager

import numpy as np

from antiphon.engine.tts.voice import Framing

RATE = 22_050
FRAME = 1_111
FRAMES_PER_WORD = 10


def tone(start, end):
    return (0.5 * np.cos(np.arange(start, end) * 2 * np.pi * 440 / RATE)).astype(np.float32)


class SteppedClock:
    time = 0.0

    def now(self):
        return self.time


class HummingVoice:
    hints = frozenset()
    sample_rate = RATE
    framing = Framing(FRAME / RATE, smallest=2, steady=25)

    def __init__(self, name="hum", language="en_US", frame_cost_s=0.01):
        self.name, self.language, self.frame_cost_s = name, language, frame_cost_s
        self.clock = SteppedClock()
        self.scripts, self.chunks = [], []
        self.open_segments = 0

    @asynccontextmanager
    async def open(self, words, options, due):
        self.scripts.append(" ".join(filter(None, words)))
        self.open_segments += 1
        try:
            yield _Hum(self, len(words))
        finally:
            self.open_segments -= 1

    async def before_chunk(self):
        """Tests replace this to stall or fail."""


class _Hum:
    def __init__(self, voice, words):
        self._voice, self._words = voice, words
        self.word_starts = [n * FRAMES_PER_WORD * FRAME / RATE for n in range(words + 1)]

    async def talk(self):
        for frame in range(self._words * FRAMES_PER_WORD):
            self._voice.clock.time += self._voice.frame_cost_s
            yield frame

    async def code2wav(self, frames):
        await self._voice.before_chunk()
        self._voice.chunks.append(len(frames))
        return np.concatenate([tone(frame * FRAME, (frame + 1) * FRAME) for frame in frames])
