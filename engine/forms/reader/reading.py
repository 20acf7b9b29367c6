"""The reader's answer to one question."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from antiphon.engine.compute import Due
from antiphon.engine.forms.reader.questions import Query

_LONGEST_VALUE = 40
"""In tokens."""
_WORD = re.compile(r"[^\W_]+(['’]s\b)?")
_CAPITALS_WEIGHT = 6.0


@dataclass(frozen=True)
class Reading:
    """`yes` and `no` are probabilities. What they leave over is the chance of neither."""

    yes: float = 0.0
    no: float = 0.0
    tokens: Sequence[tuple[int, int]] = ()
    """Where each token stands in the message."""
    starts: Sequence[float] = ()
    """For each token, the chance that the value begins with it."""
    ends: Sequence[float] = ()

    def overlap(self, start: int, end: int) -> float:
        """The chance that the value, if there is one, touches these characters."""
        places = list(zip(self.tokens, self.starts, self.ends, strict=True))
        begins_in_time = sum(chance for (first, _), chance, _ in places if first < end)
        ends_in_time = sum(chance for (_, last), _, chance in places if last > start)
        return begins_in_time * ends_in_time

    def best_span(self, text: str, barred: Sequence[tuple[int, int]] = ()) -> tuple[int, int]:
        """The likeliest run of whole words that touches none of the `barred` places.

        A name's capitals and digits show where it begins and ends, so such edges are favoured.
        """
        words = list(_WORD.finditer(text))
        capitals = [False, *(not each[0][0].islower() for each in words), False]
        opens, closes = {}, {}
        for at, word in enumerate(words, start=1):
            opens[word.start()] = _edge(capitals[at], capitals[at - 1] and at > 2)
            closes[word.end()] = _edge(capitals[at], capitals[at + 1] and _runs_on(text, word))
            if word[1]:
                closes[word.start(1)] = closes[word.end()]
        best, span = -1.0, (0, 0)
        for first, (start, _) in enumerate(self.tokens):
            for last, (_, end) in enumerate(self.tokens[first:][:_LONGEST_VALUE], first):
                if start not in opens or any(start < b and a < end for a, b in barred):
                    break
                chance = self.starts[first] * opens[start] * self.ends[last] * closes.get(end, 0)
                if chance > best:
                    best, span = chance, (start, end)
        return span


def _edge(is_capital: bool, name_goes_on: bool) -> float:
    return _CAPITALS_WEIGHT if is_capital and not name_goes_on else 1.0


def _runs_on(text: str, word: re.Match[str]) -> bool:
    return text[word.end() : word.end() + 1] in (" ", "-", "'")


class Reader(Protocol):
    async def read(self, query: Query, due: Due) -> Reading: ...
