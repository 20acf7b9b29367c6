"""Picks each token of a reply, steering a small model clear of its usual ruts."""

from collections.abc import Sequence

import numpy as np

from antiphon.engine.llm.embedded.template import ChatTemplate
from antiphon.engine.runtime.logits import Logits, softmax

_REPEAT_PENALTY, _REPEAT_SPAN = 1.08, 128
_DISCOURAGED = 3.0
_CANDIDATES = 20


class Sampler:
    def __init__(self, template: ChatTemplate, temperature: float | None, last_reply: str) -> None:
        self._template, self._temperature = template, temperature
        self._last_opening = template.encode(last_reply[:40])[:1]
        self._last_was_cut = last_reply[-1:].isalnum() or last_reply.endswith(",")
        self._random = np.random.default_rng()

    def choose(self, logits: Logits, written: Sequence[int]) -> int:
        scores, recent = logits.copy(), list(set(written[-_REPEAT_SPAN:]))
        # Always taking the likeliest token leads in circles.
        scores[recent] -= np.abs(scores[recent]) * (1 - 1 / _REPEAT_PENALTY)
        if not written:
            # Having opened as it did last time, it would say all of that reply again.
            scores[self._last_opening] -= _DISCOURAGED
        elif self._last_was_cut and self._template.decode(written[-1:])[-1:] not in '.?!"':
            # An interrupted reply in the history suggests that replies end in mid-sentence.
            scores[list(self._template.stop_tokens)] -= 3 * _DISCOURAGED
        if not self._temperature:
            return int(scores.argmax())
        best = np.argpartition(scores, -_CANDIDATES)[-_CANDIDATES:]
        weights = softmax(scores[best] / max(self._temperature, 0.01))
        return int(self._random.choice(best, p=weights))
