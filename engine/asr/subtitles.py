"""A transcript as SubRip or WebVTT cues, each of at most two lines of 42 characters."""

import html
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from antiphon.engine.asr.recording import Passage
from antiphon.engine.asr.word_times import TimedWord, spread_evenly

_LINE = 42
_LONGEST_S = 7.0
_SHORTEST_S = 1.0
"""A shorter cue stays on screen for this long, unless the next one is due."""
_LONG_PAUSE_S = 1.0
_SENTENCE_ENDS = tuple(".!?。！？")
_CLAUSE_ENDS = tuple(",;:，、；")


@dataclass(frozen=True)
class _Cue:
    text: str
    start_s: float
    end_s: float


def to_srt(passages: Sequence[Passage]) -> str:
    return "".join(
        f"{number}\n{_span(cue, ',')}\n{cue.text.replace('-->', '->')}\n\n"
        for number, cue in enumerate(_cues(passages), 1)
    )


def to_vtt(passages: Sequence[Passage]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_span(cue, '.')}\n{html.escape(cue.text, quote=False)}\n\n" for cue in _cues(passages)
    )


def _cues(passages: Sequence[Passage]) -> Iterator[_Cue]:
    for passage in passages:
        words = passage.words or spread_evenly(passage.text, passage.start_s, passage.end_s)
        if words and not passage.words and (lines := _lines(words)):
            yield _Cue("\n".join(lines), passage.start_s, passage.end_s)
            continue
        groups = list(_groups([piece for word in words for piece in _within_a_line(word)]))
        next_starts = [group[0].start_s for group in groups[1:]]
        for group, latest_s in zip(groups, [*next_starts, passage.end_s], strict=False):
            start_s = group[0].start_s
            end_s = max(group[-1].end_s, min(start_s + _SHORTEST_S, latest_s))
            yield _Cue("\n".join(_lines(group) or ()), start_s, end_s)


def _within_a_line(word: TimedWord) -> list[TimedWord]:
    """A word that no line can hold, such as an address, is broken up."""
    if len(word.text.strip()) <= _LINE:
        return [word]
    return spread_evenly(" " + " ".join(textwrap.wrap(word.text, _LINE)), word.start_s, word.end_s)


def _groups(words: Sequence[TimedWord]) -> Iterator[Sequence[TimedWord]]:
    start = 0
    while start < len(words):
        end = start + 1
        while end < len(words) and _may_join(words[start:end], words[end]):
            end += 1
        if end < len(words) and words[end].start_s - words[end - 1].end_s < _LONG_PAUSE_S:
            # The cue is full. It ends at punctuation, if its last two thirds have any.
            cuts = range(start + 1 + (end - start) // 3, end + 1)
            end = max(cuts, key=lambda cut: (_strength_of_break(words[cut - 1]), cut))
        yield words[start:end]
        start = end


def _may_join(group: Sequence[TimedWord], word: TimedWord) -> bool:
    return (
        word.start_s - group[-1].end_s < _LONG_PAUSE_S
        and word.end_s - group[0].start_s <= _LONGEST_S
        and _lines([*group, word]) is not None
    )


def _strength_of_break(word: TimedWord) -> int:
    return 2 if word.text.endswith(_SENTENCE_ENDS) else int(word.text.endswith(_CLAUSE_ENDS))


def _lines(words: Sequence[TimedWord]) -> tuple[str, ...] | None:
    """One line, or two that are as even as can be. None if the words do not fit."""

    def line(part: Sequence[TimedWord]) -> str:
        # A blank line would end the cue.
        return " ".join("".join(word.text for word in part).split())

    whole = line(words)
    if len(whole) <= _LINE:
        return (whole,)
    if len(words) == 1 or len(whole) > 2 * _LINE + 1:
        return None
    pairs = ((line(words[:cut]), line(words[cut:])) for cut in range(1, len(words)))
    evenest = min(pairs, key=lambda pair: max(map(len, pair)))
    return evenest if max(map(len, evenest)) <= _LINE else None


def _span(cue: _Cue, decimal_mark: str) -> str:
    def stamp(time_s: float) -> str:
        seconds, ms = divmod(round(time_s * 1000), 1000)
        return (
            f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimal_mark}{ms:03}"
        )

    return f"{stamp(cue.start_s)} --> {stamp(cue.end_s)}"
