"""What a pass says about the next token, without bringing every logit back from a GPU."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from antiphon.engine.runtime.logits import Logits, softmax

SHORTLIST = 256
"""The sampler lowers some 150 tokens at most, and draws among 20. So no other could be chosen."""
_NOWHERE = np.zeros(0, np.intp)


class Scores(NamedTuple):
    tokens: NDArray[np.intp]
    """At least the SHORTLIST likeliest tokens, in the order of their numbers."""
    logits: Logits
    """The logit of each of those."""
    all_logits: Callable[[], Logits]
    """Fetches the logits of the whole vocabulary, which a grammar needs."""

    @classmethod
    def of(cls, logits: Logits) -> Self:
        """For a runtime that has all the logits at hand."""
        return cls(_every_token(len(logits)), logits, lambda: logits)

    def places(self, tokens: Sequence[int]) -> NDArray[np.intp]:
        """Where in `logits` these tokens are. Those that are not listed are left out."""
        if not tokens:
            return _NOWHERE
        wanted = np.array(tokens)
        places = self.tokens[:-1].searchsorted(wanted)
        return np.asarray(places[self.tokens[places] == wanted])

    def chance_of(self, tokens: Sequence[int]) -> float:
        """The probability that the next token is one of these."""
        return float(np.sum(softmax(self.all_logits())[list(tokens)]))


@cache
def _every_token(count: int) -> NDArray[np.intp]:
    return np.arange(count)
