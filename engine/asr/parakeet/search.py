"""Reads a transducer's encoded frames from left to right, and finds the tokens in them.

At each step the model names a token, or a blank, and says how many frames to move on. The search
takes the likeliest token. Where a token that spells a hinted word is not far behind, it follows
that one as well, and the best of those paths wins at the end.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from antiphon.engine.asr.parakeet.vocabulary import Hints, Spelling, Vocabulary
from antiphon.engine.audio.pcm import Samples

_MOST_PATHS = 4
# A path is given up when it is this far behind the best, within a hinted word or outside one.
_MOST_BEHIND = 7.0
_MOST_BEHIND_UNHINTED = 2.0
_MOST_TOKENS_IN_A_FRAME = 10


class Decoder(Protocol):
    durations: Sequence[int]

    def predict(self, token: int, before: Any) -> Any:
        """The predictor's state after one more token. It starts from a blank and None."""

    def join(self, frame: Samples, prediction: Any) -> Samples:
        """A logit for each token, and then for each of `durations`."""


@dataclass(frozen=True)
class Token:
    id: int
    frame: int
    frames: int
    log_probability: float


@dataclass(frozen=True)
class _Path:
    prediction: Any
    unread: int | None = None
    """A last token that `prediction` lacks. Most branches are given up before they need it."""
    tokens: tuple[Token, ...] = ()
    frame: int = 0
    log_probability: float = 0.0
    spelling: Spelling = field(default_factory=Spelling)

    @property
    def score(self) -> float:
        return self.log_probability + self.spelling.earned

    @property
    def promise(self) -> float:
        """The score if the hinted word that has begun is borne out."""
        return self.score + self.spelling.advance


class Search:
    def __init__(
        self, decoder: Decoder, vocabulary: Vocabulary, barred: Samples, hints: Hints
    ) -> None:
        """`barred` is added to the tokens' logits."""
        self._decoder = decoder
        self._vocabulary = vocabulary
        self._barred = barred
        self._hints = hints

    def read(self, frames: Samples) -> tuple[Token, ...]:
        paths = [_Path(None, self._vocabulary.blank)]
        while (frame := min(path.frame for path in paths)) < len(frames):
            ahead = [path for path in paths if path.frame > frame]
            here = (path for path in paths if path.frame == frame)
            paths = _best(ahead + [new for old in here for new in self._steps(old, frames[frame])])
        ended = [replace(path, spelling=self._hints.after(path.spelling, " ")) for path in paths]
        return max(ended, key=lambda path: path.score).tokens

    def _steps(self, path: _Path, frame: Samples) -> Iterator[_Path]:
        blank = self._vocabulary.blank
        if path.unread is not None:
            path = replace(path, prediction=self._decoder.predict(path.unread, path.prediction))
        logits = self._decoder.join(frame, path.prediction)
        frames = self._decoder.durations[int(logits[blank + 1 :].argmax())]
        scores = logits[: blank + 1] + self._barred
        scores -= scores.max()
        scores -= np.log(np.exp(scores).sum())
        crowded = [token.frame for token in path.tokens].count(path.frame)
        choices = {int(scores.argmax()), *self._hints.next_tokens(path.spelling)}
        if path.spelling.begun:
            choices.add(blank)
        for token in choices:
            score = float(scores[token])
            if score < -2 * _MOST_BEHIND:
                continue
            moves_on = token == blank or crowded >= _MOST_TOKENS_IN_A_FRAME
            after = replace(
                path,
                unread=None,
                frame=path.frame + max(frames, moves_on),
                log_probability=path.log_probability + score,
            )
            if token != blank:
                after = replace(
                    after,
                    unread=token,
                    tokens=(*path.tokens, Token(token, path.frame, frames, score)),
                    spelling=self._hints.after(
                        path.spelling, self._vocabulary.pieces[token], -score
                    ),
                )
            yield after


def _best(paths: list[_Path]) -> list[_Path]:
    """The most promising paths, and always the one that is best should no promise be kept."""
    surest = max(paths, key=lambda path: path.score)
    others: dict[tuple[int, ...], _Path] = {}
    for path in sorted(paths, key=lambda path: -path.promise):
        behind = _MOST_BEHIND if path.spelling.begun else _MOST_BEHIND_UNHINTED
        if path.promise > surest.score - behind:
            others.setdefault(tuple(token.id for token in path.tokens), path)
    others.pop(tuple(token.id for token in surest.tokens))
    return [surest, *others.values()][:_MOST_PATHS]
