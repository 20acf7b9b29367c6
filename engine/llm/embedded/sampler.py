"""Picks each token of a reply, and keeps a small model from its usual faults, such as loops."""

from collections.abc import Sequence

import numpy as np

from antiphon.engine.llm.embedded.framing import CALL_MARK
from antiphon.engine.llm.embedded.scores import Scores
from antiphon.engine.llm.embedded.template import ChatTemplate
from antiphon.engine.runtime.logits import softmax

_REPEAT_PENALTY = 1.08
_REPEAT_SPAN = 128
_DISCOURAGED = 3.0
_CANDIDATES = 20
_EXCUSES = (
    "As an",
    " As an",
    " as an AI",
    "I'm an AI",
    "I'm an artificial",
    "I'm sorry",
    "I apologize",
)


class Sampler:
    def __init__(
        self,
        template: ChatTemplate,
        temperature: float | None,
        last_reply: str,
        adapted: bool,
        tool_names: Sequence[str] = (),
    ) -> None:
        """`tool_names` are not to be spoken as they are written."""
        self._template = template
        self._temperature = temperature
        # The last reply's first token is discouraged. After it, a plain model repeats that reply.
        self._stale_start = [] if adapted else template.encode(last_reply[:40])[:1]
        self._last_was_cut = last_reply[-1:].isalnum() or last_reply.endswith(",")
        # Digits are spared the penalty for repeats, since a phone number may need them.
        self._digits = {token for digit in "0123456789 -" for token in template.encode(digit)}
        # After "As an AI" or "I'm sorry", a plain model goes on to refuse things that it can do.
        self._excuses = [] if adapted else [template.encode(text) for text in _EXCUSES]
        # The underscore of a tool's name is banned, so "next_tide" comes out as "next tide".
        stems = {name.partition("_")[0] + "_" for name in tool_names if "_" in name}
        self._identifiers = [template.encode(lead + stem) for stem in stems for lead in ("", " ")]
        # The mark that opens a tool call is banned, since the forms choose this model's calls.
        self._call_mark = template.encode(CALL_MARK)[:1] if adapted else []
        self._random = np.random.default_rng()

    def choose(self, scores: Scores, written: Sequence[int]) -> int:
        """Rules only ever lower a token, so the choice is always among the likeliest."""
        logits, at = scores.logits.copy(), scores.places
        # Recent tokens are penalised, since always taking the likeliest one leads to loops.
        recent = at(list(set(written[-_REPEAT_SPAN:]) - self._digits))
        logits[recent] -= np.abs(logits[recent]) * (1 - 1 / _REPEAT_PENALTY)
        logits[at(_completing(self._excuses, written))] -= 2 * _DISCOURAGED
        logits[at(_completing(self._identifiers, written) + self._call_mark)] = -np.inf
        if not written:
            logits[at(self._stale_start)] -= _DISCOURAGED
        elif self._last_was_cut and self._template.decode(written[-1:])[-1:] not in '.?!">}]':
            # After an interrupted reply, the model would copy it and stop in mid-sentence too.
            logits[at(list(self._template.stop_tokens))] -= 3 * _DISCOURAGED
        if not self._temperature:
            return int(scores.tokens[logits.argmax()])
        best = np.argpartition(logits, -_CANDIDATES)[-_CANDIDATES:]
        weights = softmax(logits[best] / max(self._temperature, 0.01))
        return int(self._random.choice(scores.tokens[best], p=weights))


def _completing(phrases: list[list[int]], written: Sequence[int]) -> list[int]:
    """The tokens that would make what is written end in one of these phrases."""
    return [last for *start, last in phrases if list(written[len(written) - len(start) :]) == start]
