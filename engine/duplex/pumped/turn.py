"""One stretch of a native model's speech, on its way from the model's steps to a reply."""

import re
from collections import deque
from collections.abc import AsyncGenerator

import anyio
import numpy as np

from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples, silence
from antiphon.engine.duplex.base import ReplyPart
from antiphon.engine.errors import StageError
from antiphon.engine.tts.speech import SpeechChunk, Word

# Each unit's audio arrives just as the last runs out, so playback starts a little late on purpose.
_JITTER_S = 0.12


class NativeTurn:
    """Owns that speech until a reply reads it. It is `claimed` once a response is open for it."""

    def __init__(self, jitter_s: float) -> None:
        self.claimed = False
        self.begun = False
        self.ended = False
        self.spoken_s = 0.0
        self._jitter_s = jitter_s
        self._error: str | None = None
        self._parts: deque[ReplyPart] = deque()
        self._news = anyio.Event()

    def add(self, text: str, audio: Samples | None) -> None:
        self.begun = True
        audio = silence() if audio is None else audio
        start_s = self.spoken_s
        if len(audio) and not self.spoken_s:
            audio = np.concatenate([silence(round(self._jitter_s * OUTPUT_RATE)), audio])
        self.spoken_s += len(audio) / OUTPUT_RATE
        # The model gives no word times, so a unit's words share its audio by their length.
        per_character = (self.spoken_s - start_s) / max(1, len(text))
        words = tuple(
            Word(m[0], start_s + m.start() * per_character, start_s + m.end() * per_character)
            for m in re.finditer(r"\s*\S+|\s+", text)
        )
        self._parts += [text, SpeechChunk(audio, words)]
        self._news.set()

    def end(self, error: str | None = None) -> None:
        if not self.ended:
            self.ended = True
            self._error = error
            self._news.set()

    async def parts(self) -> AsyncGenerator[ReplyPart]:
        while self._parts or not self.ended:
            if self._parts:
                yield self._parts.popleft()
            else:
                self._news = anyio.Event()
                await self._news.wait()
        if self._error:
            raise StageError(self._error)


class Turns(deque[NativeTurn]):
    """A model's speech that no reply has finished reading, oldest first."""

    def __init__(self, jitter_s: float = _JITTER_S) -> None:
        super().__init__()
        self._jitter_s = jitter_s

    def follow(self, writing: bool) -> bool:
        """Keeps the oldest claimed for as long as a response is `writing`. Tells whether it is."""
        if writing:
            self.claim()
        elif self and self[0].claimed:
            self.popleft()
        return writing

    def claim(self) -> NativeTurn:
        if not self:
            self.append(NativeTurn(self._jitter_s))
        self[0].claimed = True
        return self[0]

    def open_turn(self) -> NativeTurn:
        if not self or self[-1].ended:
            self.append(NativeTurn(self._jitter_s))
        return self[-1]
