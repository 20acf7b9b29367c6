"""The chat model's loop: takes the sequences that wait, runs one pass, and returns their tokens.

Only this file changes a sequence, and only in a lane.
"""

import threading
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from antiphon.engine.compute import Compute
from antiphon.engine.llm.embedded.runtime import Piece, Runtime
from antiphon.engine.llm.embedded.scores import Scores


class _Contents(NamedTuple):
    tokens: list[int]
    rows: Sequence[Scores] = ()
    """The scores after each of the last few tokens."""


class TokenSequence:
    """The tokens that the model has run for one conversation, and the runtime's state for them."""

    def __init__(self) -> None:
        self.state: Any = None
        # Only ever replaced whole, so the event loop can look at it while a lane works.
        self.contents = _Contents([])
        self.lock = threading.Lock()
        """Held during a pass, since a cancelled step may still run when the next one starts."""

    def shared_with(self, tokens: list[int]) -> int:
        """How many of `tokens`, from the first, it holds."""
        held = self.contents.tokens
        most = min(len(held), len(tokens))
        if held[:most] == tokens[:most]:
            return most
        return bisect_left(range(most), True, key=lambda at: held[: at + 1] != tokens[: at + 1])

    def scores_after(self, tokens: list[int]) -> Scores | None:
        """The scores after `tokens`, if the last pass has already computed them."""
        held, rows = self.contents
        beyond = len(held) - len(tokens)
        known = 0 <= beyond < len(rows) and held[: len(tokens)] == tokens
        return rows[-1 - beyond] if known else None


class Step(NamedTuple):
    """One call's part of a pass: add the next piece of `wanted` to `sequence`.

    A long prompt takes several steps. The last of them also runs the `speculative` tokens, and
    its result is what `choose` makes of the scores after `wanted`. The others' result is None.
    """

    sequence: TokenSequence
    prefix: TokenSequence | None
    """A sequence that no longer changes. What it holds is copied, and not computed again."""
    wanted: list[int]
    lacking: int
    """How many of `wanted` were still to be run when the step was queued."""
    speculative: list[int]
    choose: Callable[[Scores], Any]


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
        distinct = len({step.sequence for step in steps}) == len(steps)
        return distinct and sum(step.lacking for step in steps) <= self.piece

    def size(self, step: Step) -> int:
        return min(step.lacking, self.piece) + len(step.speculative)

    def run(self, steps: Sequence[Step]) -> list[Any]:
        with ExitStack() as locks:
            # Always in the same order, so that two lanes cannot wait for each other.
            for sequence in sorted((step.sequence for step in steps), key=id):
                locks.enter_context(sequence.lock)
            pieces = [self._next_piece(step) for step in steps]
            results = []
            for step, piece, rows in zip(steps, pieces, self.runtime.forward(pieces), strict=True):
                held = [*step.sequence.contents.tokens, *piece.tokens]
                step.sequence.contents = _Contents(held, rows)
                results.append(step.choose(rows[0]) if len(held) >= len(step.wanted) else None)
            return results

    def snapshot(self, source: TokenSequence, tokens: list[int]) -> TokenSequence:
        """A new sequence with as much of `tokens` as `source` holds."""
        copy = TokenSequence()
        with source.lock:
            self._borrow(copy, source, tokens)
        return copy

    def _next_piece(self, step: Step) -> Piece:
        """Chooses the tokens for the next pass.

        Whatever that pass will overwrite is forgotten now, since it may be interrupted half-way.
        """
        sequence, wanted = step.sequence, step.wanted
        self._borrow(sequence, step.prefix, wanted)
        start = min(sequence.shared_with(wanted), len(wanted) - 1)
        tokens = wanted[start : start + self.piece]
        speculative = step.speculative if start + len(tokens) == len(wanted) else []
        sequence.contents = _Contents(wanted[:start])
        return Piece(sequence.state, start, tokens + speculative, 1 + len(speculative))

    def _borrow(self, to: TokenSequence, lender: TokenSequence | None, wanted: list[int]) -> None:
        if to.state is None:
            to.state = self.runtime.new_state()
        if lender is not None and (length := lender.shared_with(wanted)) > to.shared_with(wanted):
            self.runtime.copy(lender.state, to.state, length)
            to.contents = _Contents(wanted[:length])
