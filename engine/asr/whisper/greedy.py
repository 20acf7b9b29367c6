"""Greedy decoding that goes faster for a good guess, and gives the same tokens for a bad one.

Reading twenty tokens at once costs a decoder little more than reading one. So the guess is read
along with the last known token, and kept as far as the model would have written the same.
"""

from collections.abc import Sequence

import numpy as np

from antiphon.engine.audio.pcm import Samples

_LONGEST_GUESS = 32
_REJOIN_WITHIN = 4


class GreedySearch:
    """Owns the tokens of one decode, and what is left of its guess."""

    def __init__(self, guess: Sequence[int], end: int, limit: int) -> None:
        self.tokens: list[int] = []
        self.log_probability = 0.0
        self.ended = False
        self._guess = list(guess)
        self._end = end
        self._limit = limit
        self._on_track = True

    @property
    def done(self) -> bool:
        return self.ended or len(self.tokens) >= self._limit

    def proposal(self) -> list[int]:
        """The tokens to read after the last known one."""
        room = min(_LONGEST_GUESS, self._limit - len(self.tokens) - 1)
        return self._guess[:room] if self._on_track else []

    def accept(self, logits: Samples) -> None:
        """`logits` has a row for the last known token, and one for each of the proposal."""
        proposal = self.proposal()
        for row, proposed in zip(logits, [*proposal, None], strict=True):
            token = int(row.argmax())
            self.log_probability -= float(np.log(np.exp(row - row[token]).sum()))
            if token == self._end:
                self.ended = True
                return
            self.tokens.append(token)
            # A guess with one wrong word is likely to be right again after it.
            self._on_track = token in self._guess[:_REJOIN_WITHIN]
            if self._on_track:
                del self._guess[: self._guess.index(token) + 1]
            if token != proposed:
                return
