"""The playback ledger: sends one reply at the pace it is heard, and so knows what was heard."""

import math
from dataclasses import dataclass

import numpy as np

from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples, silence
from antiphon.engine.tts.speech import SpeechChunk, Word

_FADE = np.linspace(1, 0, OUTPUT_RATE // 50, dtype=np.float32)
_LONGEST_DELTA_S = 1.0
_REFILL_AT = 2 / 3
"""The share of the lead that the client still has when more is sent."""


@dataclass(frozen=True)
class Release:
    audio: Samples
    words: tuple[Word, ...]
    plays_at: float
    underrun_s: float


class Playback:
    def __init__(self, lead_s: float) -> None:
        self.lead_s = lead_s
        self.cursor = -math.inf
        """When the client will have played all that was sent."""
        self.complete = False
        self.held = False
        self.words: list[Word] = []
        self._sent_words = 0
        self._queue = silence()
        self._sent = 0
        self._fade_out = self._fade_in = False
        self._acknowledged: tuple[float, float] | None = None

    @property
    def sent_s(self) -> float:
        return self._sent / OUTPUT_RATE

    @property
    def queued_s(self) -> float:
        return len(self._queue) / OUTPUT_RATE

    @property
    def sent_words(self) -> tuple[Word, ...]:
        return tuple(self.words[: self._sent_words])

    @property
    def drained(self) -> bool:
        return self.complete and not len(self._queue) and self._sent_words == len(self.words)

    def add(self, chunk: SpeechChunk) -> None:
        self._queue = np.concatenate([self._queue, chunk.audio])
        self.words += chunk.words

    def hold(self) -> None:
        if not self.held:
            self.held, self._fade_out = True, self._sent > 0 and not self._fade_in

    def resume(self) -> None:
        if self.held:
            self._fade_in = self._sent > 0 and not self._fade_out
            self.held = self._fade_out = False

    def acknowledge(self, played_s: float, now: float) -> None:
        self._acknowledged = played_s, now

    def played_s(self, now: float) -> float:
        by_pacing = max(0.0, self.sent_s - max(0.0, self.cursor - now))
        if self._acknowledged is None:
            return by_pacing
        played_s, at = self._acknowledged
        return min(self.sent_s, played_s + now - at, max(by_pacing, played_s))

    def remaining_s(self, now: float) -> float:
        return self.queued_s + max(0.0, self.cursor - now)

    def next_release(self) -> float:
        if self.held or not len(self._queue):
            return math.inf
        return self.cursor - self.lead_s * _REFILL_AT

    def release(self, now: float) -> Release | None:
        """The audio that is due, with the words that begin in it."""
        plays_at, gap_s = max(now, self.cursor), 0.0
        audio = silence()
        if self._fade_out:
            audio, self._fade_out = self._take(len(_FADE)), False
            audio *= _FADE[: len(audio)]
        elif now >= self.next_release():
            room_s = min(now + self.lead_s - plays_at, _LONGEST_DELTA_S)
            if self._sent and not self._fade_in:
                gap_s = plays_at - self.cursor
            audio = self._take(max(1, round(room_s * OUTPUT_RATE)))
            if self._fade_in:
                audio[: len(_FADE)] *= _FADE[::-1][: len(audio)]
                self._fade_in = False
        if len(audio):
            self.cursor = plays_at + len(audio) / OUTPUT_RATE
        words = self._begun_words()
        return Release(audio, words, plays_at, gap_s) if len(audio) or words else None

    def _take(self, count: int) -> Samples:
        audio, self._queue = self._queue[:count].copy(), self._queue[count:]
        self._sent += len(audio)
        return audio

    def _begun_words(self) -> tuple[Word, ...]:
        last = self.complete and not len(self._queue) and not self.held
        first = self._sent_words
        while self._sent_words < len(self.words):
            if not last and self.words[self._sent_words].start_s >= self.sent_s:
                break
            self._sent_words += 1
        return tuple(self.words[first : self._sent_words])
