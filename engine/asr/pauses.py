"""Where to cut a recording so that a recognizer gets whole words and no long silences. Pure."""

from collections.abc import Iterator

import numpy as np
import numpy.typing as npt

from antiphon.engine.audio.vad import FRAME_S

Scores = npt.NDArray[np.float32]
"""One value for each VAD frame."""

_SPEECH = 0.5
_QUIET = 0.3
_MARGIN = round(0.35 / FRAME_S)
"""Kept around speech: the VAD is late for soft first sounds and early on fading last ones."""
_LONG_PAUSE = round(1.5 / FRAME_S)
_SHORTEST_CHUNK = round(3 / FRAME_S)
_USUAL_CHUNK = round(12 / FRAME_S)
_LONGEST_CHUNK = round(24 / FRAME_S)


def split_at_pauses(speech: Scores, loudness: Scores) -> Iterator[tuple[int, int]]:
    """Frame ranges, in order and not overlapping, that hold all of the speech."""
    for start, end in _passages(speech):
        while start < end:
            cut = end if end - start <= _USUAL_CHUNK else _next_cut(speech, loudness, start, end)
            if speech[start:cut].max() >= _SPEECH:
                yield start, cut
            start = cut


def _runs(flags: npt.NDArray[np.bool_]) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _passages(speech: Scores) -> list[tuple[int, int]]:
    """The stretches between long pauses."""
    passages: list[tuple[int, int]] = []
    for start, end in _runs(speech >= _QUIET):
        if passages and start - passages[-1][1] < _LONG_PAUSE:
            start = passages.pop()[0]
        passages.append((start, end))
    return [(max(0, start - _MARGIN), min(len(speech), end + _MARGIN)) for start, end in passages]


def _next_cut(speech: Scores, loudness: Scores, start: int, end: int) -> int:
    """The middle of the longest pause in reach; in unbroken speech, the softest moment."""
    first = start + _SHORTEST_CHUNK
    for reach in (_USUAL_CHUNK, _LONGEST_CHUNK):
        last = min(start + reach, end - _SHORTEST_CHUNK)
        if pauses := _runs(speech[first:last] < _QUIET):
            return first + sum(max(pauses, key=lambda pause: pause[1] - pause[0])) // 2
    if end - start <= _LONGEST_CHUNK:
        return end
    # Averaged, so that the closed lips of a "p" in mid-word do not count as a gap.
    return first + 1 + int(np.convolve(loudness[first:last], np.ones(3), "valid").argmin())
