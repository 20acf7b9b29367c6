"""A KV cache that is told what it should hold, and computes only what it lacks."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from antiphon.engine.compute import Compute, Due
from antiphon.engine.compute.pool import run_step
from antiphon.engine.llm.embedded.runtime import Piece, Runtime
from antiphon.engine.runtime.logits import Logits


class Step(NamedTuple):
    """One call's part of a batch: add the next piece of `wanted` to `cache`.

    A long prompt takes several steps. The last of them also runs the `speculative` tokens.
    """

    cache: "KvCache"
    wanted: list[int]
    speculative: list[int]


class ModelRunner:
    """The pool's `BatchModel` for a chat model: turns several calls' steps into one pass."""

    def __init__(self, runtime: Runtime, compute: Compute, piece: int) -> None:
        """`piece` is the most tokens of one sequence in a pass, besides speculative ones."""
        self.runtime = runtime
        self.compute = compute
        self.piece = piece

    def fits(self, steps: Sequence[Step]) -> bool:
        if len(steps) > self.runtime.slots:
            return False
        distinct = len({id(step.cache) for step in steps}) == len(steps)
        return distinct and sum(step.cache.lacks(step.wanted) for step in steps) <= self.piece

    def size(self, step: Step) -> int:
        return min(step.cache.lacks(step.wanted), self.piece) + len(step.speculative)

    def run(self, steps: Sequence[Step]) -> list[Logits | None]:
        with ExitStack() as locks:
            # Always in the same order, so that two lanes cannot wait for each other.
            for step in sorted(steps, key=lambda step: id(step.cache)):
                locks.enter_context(step.cache.lock)
            pieces = [step.cache.next_piece(step.wanted, step.speculative) for step in steps]
            for step, piece, rows in zip(steps, pieces, self.runtime.forward(pieces), strict=True):
                step.cache.record(piece, rows)
            return [step.cache.known_logits(step.wanted) for step in steps]


class _Contents(NamedTuple):
    tokens: list[int]
    rows: Sequence[Logits] = ()
    """The logits after each of the last few tokens."""


class KvCache:
    """Holds one sequence's keys and values, and remembers which tokens they are for."""

    def __init__(self, runner: ModelRunner, prefix: "KvCache | None" = None) -> None:
        self.prefix = prefix
        """A cache that no longer changes. What it holds is copied, and not computed again."""
        self.lock = threading.Lock()
        """Held during a pass, since a cancelled step may still run when the next one starts."""
        self._runner = runner
        self._state: Any = None
        # Only ever replaced whole, so the event loop can look at it while a lane works.
        self._contents = _Contents([])

    def shared_with(self, tokens: Sequence[int]) -> int:
        held = self._contents.tokens
        for index, (mine, other) in enumerate(zip(held, tokens, strict=False)):
            if mine != other:
                return index
        return min(len(held), len(tokens))

    def lacks(self, tokens: Sequence[int]) -> int:
        """How many tokens the model must still run to give the logits after `tokens`."""
        lent = self.prefix.shared_with(tokens) if self.prefix else 0
        return max(1, len(tokens) - max(lent, self.shared_with(tokens)))

    async def logits_after(
        self, tokens: Sequence[int], due: Due, speculative: Sequence[int] = ()
    ) -> Logits:
        """The logits after `tokens`. Each piece is a job, so more urgent work can come between.

        `speculative` tokens are a guess at what follows. The same pass computes their logits, so
        while they prove right the next tokens need no pass. Wrong ones change no result.
        """
        runner = self._runner
        wanted = list(tokens[-runner.runtime.context :])
        room = runner.runtime.context - len(wanted) if runner.runtime.can_speculate else 0
        logits = self.known_logits(wanted)
        while logits is None:
            step = Step(self, wanted, list(speculative[:room]))
            logits = await run_step(runner.compute, runner, step, due)
        return logits

    async def prefill(self, tokens: Sequence[int], due: Due) -> None:
        """Makes sure that the cache starts with `tokens`, and keeps what follows them."""
        if self.shared_with(tokens) < len(tokens):
            await self.logits_after(tokens, due)

    async def snapshot(self, tokens: Sequence[int], due: Due) -> "KvCache":
        """A new cache with as much of `tokens` as this one holds."""
        copy = KvCache(self._runner)

        def fill() -> None:
            with self.lock:
                copy._borrow(self, list(tokens))

        await self._runner.compute.run(fill, due)
        return copy

    def known_logits(self, wanted: list[int]) -> Logits | None:
        """The logits after `wanted`, if the last pass has already computed them."""
        tokens, rows = self._contents
        beyond = len(tokens) - len(wanted)
        known = 0 <= beyond < len(rows) and tokens[: len(wanted)] == wanted
        return rows[-1 - beyond] if known else None

    # In a lane, under the lock.

    def next_piece(self, wanted: list[int], speculative: list[int]) -> Piece:
        """Chooses the tokens for the next pass.

        Whatever that pass will overwrite is forgotten now, since it may be interrupted half-way.
        """
        self._borrow(self.prefix, wanted)
        start = min(self.shared_with(wanted), len(wanted) - 1)
        tokens = wanted[start : start + self._runner.piece]
        speculative = speculative if start + len(tokens) == len(wanted) else []
        self._contents = _Contents(wanted[:start])
        return Piece(self._state, start, tokens + speculative, 1 + len(speculative))

    def record(self, piece: Piece, rows: Logits) -> None:
        self._contents = _Contents([*self._contents.tokens, *piece.tokens], list(rows))

    def _borrow(self, lender: "KvCache | None", wanted: list[int]) -> None:
        runtime = self._runner.runtime
        if self._state is None:
            self._state = runtime.new_state()
        if lender is not None and (length := lender.shared_with(wanted)) > self.shared_with(wanted):
            runtime.copy(lender._state, self._state, length)
            self._contents = _Contents(wanted[:length])
