"""Word times for voices that give none, estimated from the spelling and the voice's rate so far."""

import itertools
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class SpeakingRate:
    letter_s: float = 0.065

    def word_starts(self, words: Sequence[str], speed: float = 1.0) -> list[float]:
        lengths = (_letters(word) * self.letter_s / speed for word in words)
        return list(itertools.accumulate(lengths, initial=0.0))

    def learn(self, words: Sequence[str], seconds: float, speed: float = 1.0) -> None:
        letters = sum(map(_letters, words))
        # A short clause is mostly the silence around it.
        if letters >= 20:
            measured = min(max(seconds * speed / letters, 0.03), 0.15)
            self.letter_s += 0.2 * (measured - self.letter_s)


def _letters(word: str) -> int:
    """A Chinese, Japanese or Korean character is a whole syllable."""
    wide = sum(unicodedata.east_asian_width(character) == "W" for character in word)
    return len(word) + 2 * wide + (bool(word) and not wide)
