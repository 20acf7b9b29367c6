"""When each word of a transcript was said. Pure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from antiphon.engine.audio.vad import FRAME_S

Audible = npt.NDArray[np.bool_]
"""For each VAD frame, whether it holds any sound of speech."""

_PAUSE_S = 0.2
"""Longer than the closed lips of any consonant."""
# Thai, Japanese and Chinese have no spaces, so each character counts as a word.
_UNSPACED = "\u0e01-\u0e2e\u3041-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"\s*(?:[{_UNSPACED}][^\w\s]*|[^\s{_UNSPACED}]+)(?:\s[^\w\s]+(?!\S))?")


@dataclass(frozen=True)
class TimedWord:
    text: str
    """With the space before it and the punctuation after it, so that the words join to the text."""
    start_s: float
    end_s: float

    def later_by(self, seconds: float) -> "TimedWord":
        return replace(self, start_s=self.start_s + seconds, end_s=self.end_s + seconds)


def split_words(text: str) -> list[str]:
    return _WORD.findall(text.rstrip())


def spread_evenly(text: str, start_s: float, end_s: float) -> list[TimedWord]:
    """An estimate: each word gets a share of the time in proportion to its length."""
    words = split_words(text)
    lengths = np.cumsum([0, *map(len, words)])
    edges = np.interp(lengths, [0, lengths[-1]], [start_s, end_s]).tolist()
    return list(map(TimedWord, words, edges, edges[1:]))


def spread_over_sound(text: str, audible: Audible) -> list[TimedWord]:
    """The same estimate, with the clock stopped during pauses."""
    frames = np.flatnonzero(audible) if audible.any() else np.arange(len(audible))
    edges = np.append(frames, frames[-1] + 1) * FRAME_S
    return [
        TimedWord(word.text, float(edges[round(word.start_s)]), float(edges[round(word.end_s)]))
        for word in spread_evenly(text, 0, len(frames))
    ]


def without_pauses(words: Sequence[TimedWord], audible: Audible) -> list[TimedWord]:
    """An alignment gives every moment to some word. This takes the silence off each word's ends."""
    trimmed: list[TimedWord] = []
    for word in words:
        first = round(word.start_s / FRAME_S)
        sound = first + np.flatnonzero(audible[first : round(word.end_s / FRAME_S)])
        if (gaps := np.flatnonzero(np.diff(sound) * FRAME_S > _PAUSE_S)).size and trimmed:
            # No word has a pause inside it, so the sound before one is the end of the word before.
            trimmed[-1] = replace(trimmed[-1], end_s=float(sound[gaps[0]] + 1) * FRAME_S)
            sound = sound[gaps[0] + 1 :]
        if sound.size:
            start_s = max(word.start_s, float(sound[0]) * FRAME_S)
            word = TimedWord(word.text, start_s, min(word.end_s, float(sound[-1] + 1) * FRAME_S))
        trimmed.append(word)
    return trimmed
