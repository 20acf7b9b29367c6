"""The reader's answer to one question."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from antiphon.engine.compute import Due
from antiphon.engine.forms.reader.questions import Query

_LONGEST_VALUE = 40
"""In tokens."""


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

    def best_span(self, text: str) -> tuple[int, int]:
        """The likeliest run of whole words."""

        def between_words(at: int) -> bool:
            return not (0 < at < len(text) and text[at - 1].isalnum() and text[at].isalnum())

        best, span = -1.0, (0, 0)
        for first, (start, _) in enumerate(self.tokens):
            if between_words(start):
                for last, (_, end) in enumerate(self.tokens[first:][:_LONGEST_VALUE], first):
                    chance = self.starts[first] * self.ends[last]
                    if chance > best and between_words(end):
                        best, span = chance, (start, end)
        return span


class Reader(Protocol):
    async def read(self, query: Query, due: Due) -> Reading: ...
