"""Parakeet's tokens: which of them a language may use, and which spell a hinted word. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import regex
from anyascii import anyascii

from antiphon.engine.audio.pcm import Samples

_FORGIVEN = 0.9
_MOST_PER_LETTER = 2.0


class Vocabulary:
    def __init__(self, pieces: Sequence[str]) -> None:
        """A piece that starts a word begins with a space. The blank comes after the last."""
        self.pieces = pieces
        self.blank = len(pieces)
        self.ids = {piece: token for token, piece in enumerate(pieces)}

    def barred(self, script: str | None) -> Samples:
        """Minus infinity for each control token, and for each with a letter of another script."""
        foreign = rf"|[\p{{Letter}}--\p{{{script}}}]" if script else ""
        pattern = regex.compile(rf"^<.+>${foreign}", regex.VERSION1)
        bars = [-np.inf if pattern.search(piece) else 0 for piece in self.pieces]
        return np.array([*bars, 0], np.float32)


@dataclass(frozen=True)
class Spelling:
    """How a path's text stands with the hints."""

    word: str = ""
    """Its last word, with the space before it."""
    surprise: float = 0.0
    """Minus the log probability of that word's tokens."""
    begun: bool = False
    """That word is a hinted word, or the beginning of one."""
    earned: float = 0.0
    """The bonus for the hinted words before it."""

    @property
    def advance(self) -> float:
        """The bonus for the last word so far, which is lost unless that becomes a hinted word."""
        most = _MOST_PER_LETTER * len(self.word)
        return min(_FORGIVEN * self.surprise, most) if self.begun else 0.0


class Hints:
    """Favours the given words, by forgiving most of the model's surprise at them.

    A fixed bonus would put them where nothing was said. This way a hinted word always costs a
    little, and so wins only where the model is unsure of what it would have written otherwise.
    """

    def __init__(self, words: Iterable[str], vocabulary: Vocabulary) -> None:
        self._words: set[str] = set()
        self._next: dict[str, set[int]] = defaultdict(set)
        """For each beginning of a hinted word, the tokens that go on with it."""
        for word in words:
            # A letter that the model cannot write is written as the nearest that it can.
            word = " " + "".join(c if c in vocabulary.ids else anyascii(c) for c in word)
            self._words.add(word)
            for start in range(len(word)):
                pieces = (word[start : end + 1] for end in range(start, len(word)))
                self._next[word[:start]].update(
                    vocabulary.ids[piece] for piece in pieces if piece in vocabulary.ids
                )

    def next_tokens(self, spelling: Spelling) -> set[int]:
        going_on = self._next.get(spelling.word, set())
        return going_on | self._next.get("", set())

    def after(self, spelling: Spelling, piece: str, surprise: float = 0) -> Spelling:
        word, earned = spelling.word + piece, spelling.earned
        if piece[0].isalnum() or (spelling.word and self._begins_one(word)):
            surprise += spelling.surprise
        else:
            earned += spelling.advance if spelling.word in self._words else 0
            word = piece
        return Spelling(word, surprise, self._begins_one(word), earned)

    def _begins_one(self, word: str) -> bool:
        return word in self._next or word in self._words
