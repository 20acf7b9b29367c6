"""A KV cache that is told what it should hold, and has the model compute only what it lacks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from antiphon.engine.compute import Due
from antiphon.engine.compute.pool import run_step
from antiphon.engine.llm.embedded.runner import ModelRunner, Step, TokenSequence
from antiphon.engine.llm.embedded.scores import Scores
from antiphon.engine.runtime.logits import Logits

T = TypeVar("T")


class KvCache:
    """The event loop's handle on one of the runner's sequences."""

    def __init__(self, runner: ModelRunner, prefix: "KvCache | None" = None) -> None:
        self.prefix = prefix
        """A cache that no longer changes. What it holds is copied, and not computed again."""
        self._runner = runner
        self._sequence = TokenSequence()

    def shared_with(self, tokens: Sequence[int]) -> int:
        return self._sequence.shared_with(list(tokens))

    def lacks(self, tokens: Sequence[int]) -> int:
        """How many tokens the model must still run to give the scores after `tokens`."""
        lent = self.prefix.shared_with(tokens) if self.prefix else 0
        return max(1, len(tokens) - max(lent, self.shared_with(tokens)))

    async def choose_after(
        self,
        tokens: Sequence[int],
        choose: Callable[[Scores], T],
        due: Due,
        speculative: Sequence[int] = (),
    ) -> T:
        """What `choose` makes of the scores after `tokens`. It runs in the lane, after the pass.

        Each piece of a long prompt is a job, so more urgent work can come between.

        `speculative` tokens are a guess at what follows. The same pass computes their scores, so
        while they prove right the next tokens need no pass. Wrong ones change no result.
        """
        runner, sequence = self._runner, self._sequence
        wanted = list(tokens[-runner.runtime.context :])
        if known := sequence.scores_after(wanted):
            return choose(known)
        room = runner.runtime.context - len(wanted) if runner.runtime.can_speculate else 0
        guess = list(speculative[:room])
        while True:
            prefix = self.prefix._sequence if self.prefix else None
            step = Step(sequence, prefix, wanted, self.lacks(wanted), guess, choose)
            chosen: T | None = await run_step(runner.compute, runner, step, due)
            if chosen is not None:
                return chosen

    async def logits_after(
        self, tokens: Sequence[int], due: Due, speculative: Sequence[int] = ()
    ) -> Logits:
        """The logits of the whole vocabulary. On a GPU, `choose_after` costs less."""
        return await self.choose_after(tokens, lambda scores: scores.all_logits(), due, speculative)

    async def prefill(self, tokens: Sequence[int], due: Due) -> None:
        """Makes sure that the cache starts with `tokens`, and keeps what follows them."""
        if self.shared_with(tokens) < len(tokens):
            await self.choose_after(tokens, lambda _: True, due)

    async def snapshot(self, tokens: Sequence[int], due: Due) -> "KvCache":
        """A new cache with as much of `tokens` as this one holds."""
        copy = KvCache(self._runner)
        job = partial(self._runner.snapshot, self._sequence, list(tokens))
        copy._sequence = await self._runner.compute.run(job, due)
        return copy
