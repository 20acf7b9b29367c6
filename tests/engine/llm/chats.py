import numpy as np

from antiphon.engine.compute import at_once
from antiphon.engine.llm.base import Message
from antiphon.engine.llm.embedded.scores import Scores


def dialogue(*texts):
    roles = ("user", "assistant")
    return tuple(Message(roles[n % 2], text, key=f"m{n}") for n, text in enumerate(texts))


async def reply(chat, request):
    """The text, and then whatever else was generated."""
    parts = [part async for part in chat.generate(request, at_once)]
    others = [part for part in parts if not isinstance(part, str)]
    return "".join(part for part in parts if isinstance(part, str)), *others


class RecitingRuntime:
    """Writes `text` after each prompt, and keeps what it was given as a real cache would."""

    slots, can_speculate = 1, False

    def __init__(self, template, text="Fine.", context=256):
        self.context, self.tokens_computed, self.prompts = context, 0, []
        self._template = template
        self._script = [*template.encode(text), min(template.stop_tokens)]

    def new_state(self):
        return []

    def copy(self, source, target, length):
        target[:] = source[:length]

    def forward(self, pieces):
        ((state, start, tokens, _),) = pieces
        assert start <= len(state) and start + len(tokens) <= self.context
        state[start:] = tokens
        self.tokens_computed += len(tokens)
        text = self._template.decode(state)
        if text.endswith("assistant\n"):
            self.prompts.append(text)
        written = max(
            n for n in range(len(self._script)) if state[len(state) - n :] == self._script[:n]
        )
        logits = np.zeros(50_000, "f")
        logits[self._script[written]] = 100
        return [[Scores.of(logits)]]
