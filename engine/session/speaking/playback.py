"""Sends one reply at the pace at which it is heard, and so knows how much was heard."""

import math
from dataclasses import dataclass

import numpy as np

from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples, silence
from antiphon.engine.tts.speech import SpeechChunk, Word

_FADE = np.linspace(1, 0, OUTPUT_RATE // 50, dtype=np.float32)
_LONGEST_DELTA_S = 1.0
_EARLY_LEAD_S = 9.0
_REFILL_AT = 2 / 3
"""The share of the lead that the client still has when more is sent."""


@dataclass(frozen=True)
class Release:
    audio: Samples
    words: tuple[Word, ...]
    plays_at: float
    underrun_s: float


@dataclass(frozen=True)
class _Acknowledgement:
    played_s: float
    at: float


class Playback:
    """Releases a reply's audio `lead_s` ahead of playback, and fades it out and in at a hold."""

    def __init__(self, lead_s: float) -> None:
        self.lead_s = lead_s
        self.cursor = -math.inf
        """When the client will have played all that was sent."""
        self.complete = False
        self.held = False
        self.lead_in_s = 0.0
        self.words: list[Word] = []
        self._sent_words = 0
        self._queue = silence()
        self._sent = 0
        self._fade_out = False
        self._fade_in = False
        self._acknowledged: _Acknowledgement | None = None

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
        self.words += (
            Word(word.text, word.start_s + self.lead_in_s, word.end_s + self.lead_in_s)
            for word in chunk.words
        )

    def add_lead_in(self, audio: Samples) -> None:
        """Audio that goes before the first word, and so makes every word later."""
        self._queue = np.concatenate([self._queue, audio])
        self.lead_in_s += len(audio) / OUTPUT_RATE

    def finish(self) -> None:
        """No more audio will be added."""
        self.complete = True

    def follow(self, earlier: "Playback") -> None:
        """This reply will play after one that is still in the client's buffer."""
        self.cursor = earlier.cursor

    def send_early(self) -> None:
        """Sends several seconds ahead, so that the response can end while its speech still plays.

        This is for a response whose end the client must act on: a tool call, or a failure.
        """
        self.lead_s = max(self.lead_s, _EARLY_LEAD_S)

    def hold(self) -> None:
        if not self.held:
            self.held = True
            self._fade_out = self._sent > 0 and not self._fade_in

    def resume(self) -> None:
        if self.held:
            self._fade_in = self._sent > 0 and not self._fade_out
            self.held = False
            self._fade_out = False

    def acknowledge(self, played_s: float, now: float) -> None:
        self._acknowledged = _Acknowledgement(played_s, now)

    def played_s(self, now: float) -> float:
        by_pacing = max(0.0, self.sent_s - max(0.0, self.cursor - now))
        if self._acknowledged is None:
            return by_pacing
        # Playback cannot have gone on faster than the clock since the client's last report.
        reported_s = self._acknowledged.played_s
        at_most_s = reported_s + now - self._acknowledged.at
        return min(self.sent_s, at_most_s, max(by_pacing, reported_s))

    def remaining_s(self, now: float) -> float:
        return self.queued_s + max(0.0, self.cursor - now)

    def next_release(self) -> float:
        if self.held or not len(self._queue):
            return math.inf
        return self.cursor - self.lead_s * _REFILL_AT

    def release(self, now: float) -> Release | None:
        """The audio that is due, with the words that begin in it."""
        plays_at = max(now, self.cursor)
        gap_s = 0.0
        audio = silence()
        if self._fade_out:
            self._fade_out = False
            audio = self._take(len(_FADE))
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
        audio = self._queue[:count].copy()
        self._queue = self._queue[count:]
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
