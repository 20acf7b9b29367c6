"""Word times from where Whisper's decoder looks while it writes each token. Pure.

A few attention heads, which a checkpoint's makers list, follow the audio in step with the text.
The best path through their weights that never goes back in time gives each token its frames.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from antiphon.engine.asr.word_times import TimedWord, split_words
from antiphon.engine.audio.pcm import Samples

FRAME_S = 0.02
_SMOOTHING_FRAMES = 7


def token_starts(attention: Samples) -> list[float]:
    """`attention` is shaped (heads, tokens, frames). The result is in seconds."""
    # A frame that draws every token's attention says nothing about any of them.
    scores = (attention - attention.mean(1, keepdims=True)) / (
        attention.std(1, keepdims=True) + 1e-9
    )
    reach = _SMOOTHING_FRAMES // 2
    padded = np.pad(scores, ((0, 0), (0, 0), (reach, reach)), mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, _SMOOTHING_FRAMES, axis=2)
    return [frame * FRAME_S for frame in _best_path(np.median(windows, axis=3).mean(0))]


def _best_path(scores: Samples) -> list[int]:
    """The frame at which each token takes over, such that the frames' scores have the most sum."""
    totals = np.pad(scores.cumsum(axis=1), ((0, 0), (1, 0)))
    best = totals[0]  # The best sum so far, if the current token ends at each frame.
    gains = []
    for total in totals[1:]:
        gains.append(best - total)
        best = total + np.maximum.accumulate(gains[-1])
    starts = [scores.shape[1]]
    for gain in reversed(gains):
        starts.append(int(gain[: starts[-1] + 1].argmax()))
    return [0, *reversed(starts[1:])]


def timed_words(text: str, token_ends: Sequence[int], starts: Sequence[float]) -> list[TimedWord]:
    """`token_ends` are offsets in `text`. `starts` has one more entry, for the end of the text."""
    words: list[TimedWord] = []
    offset = 0
    for word in split_words(text):
        # Punctuation tokens sit on the pause after a word, which is no part of the word.
        letters = [at for at, c in enumerate(word) if c.isalnum()] or [len(word) - 1]
        first = bisect_right(token_ends, offset + len(word) - len(word.lstrip()))
        last = bisect_left(token_ends, offset + letters[-1] + 1)
        start_s = starts[min(first, len(token_ends))]
        end_s = starts[min(last + 1, len(token_ends))]
        # One token can hold several Chinese characters.
        words.append(TimedWord(word, max(start_s, words[-1].end_s if words else 0.0), end_s))
        offset += len(word)
    return words
