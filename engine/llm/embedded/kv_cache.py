"""A KV cache that is told what it should hold, and computes only what it lacks."""

import threading
from collections.abc import Sequence
from typing import Any, Protocol

from antiphon.engine.compute import Compute, Due
from antiphon.engine.runtime.logits import Logits

ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
"""The kinds of layer, as transformers names them, whose past is keys and values."""


class Runtime(Protocol):
    """Shared weights. Its calls block, and keep all that they learn in `state`."""

    @property
    def context(self) -> int: ...

    def new_state(self) -> Any: ...

    def copy(self, source: Any, target: Any, length: int) -> None: ...

    def forward(self, state: Any, start: int, tokens: Sequence[int]) -> Logits:
        """Forgets everything from position `start` on, and reads `tokens` there."""


class KvCache:
    """Owns one sequence's keys and values, and the record of which tokens they are for."""

    def __init__(
        self, runtime: Runtime, compute: Compute, piece: int, preamble: "KvCache | None" = None
    ) -> None:
        """`piece` tokens make one job."""
        self._runtime = runtime
        self._compute = compute
        self._piece = piece
        self.preamble = preamble
        """A cache that no longer changes. What it holds is copied, and not computed again."""
        self._state: Any = None
        self._tokens: list[int] = []
        self._logits: Logits | None = None
        # A cancelled job may still be running in one lane when its successor starts in another.
        self._lock = threading.Lock()

    def shared_with(self, tokens: Sequence[int]) -> int:
        for index, (mine, other) in enumerate(zip(self._tokens, tokens, strict=False)):
            if mine != other:
                return index
        return min(len(self._tokens), len(tokens))

    async def read(self, tokens: Sequence[int], due: Due) -> Logits:
        """The logits after `tokens`. Urgent work of other stages gets in between the pieces."""
        wanted = list(tokens[-self._runtime.context :])
        while (logits := await self._compute.run(lambda: self._advance(wanted), due)) is None:
            pass
        return logits

    async def include(self, tokens: Sequence[int], due: Due) -> None:
        """Makes sure that the cache starts with `tokens`, and keeps what follows them."""
        if self.shared_with(tokens) < len(tokens):
            await self.read(tokens, due)

    async def snapshot(self, tokens: Sequence[int], due: Due) -> "KvCache":
        """A new cache with as much of `tokens` as this one holds."""
        copy = KvCache(self._runtime, self._compute, self._piece)

        def fill() -> None:
            with self._lock:
                copy._borrow(self, list(tokens))

        await self._compute.run(fill, due)
        return copy

    def _borrow(self, lender: "KvCache | None", wanted: list[int]) -> None:
        if self._state is None:
            self._state = self._runtime.new_state()
        if lender is not None and (length := lender.shared_with(wanted)) > self.shared_with(wanted):
            self._runtime.copy(lender._state, self._state, length)
            self._tokens = wanted[:length]

    def _advance(self, wanted: list[int]) -> Logits | None:
        with self._lock:
            if self._tokens == wanted and self._logits is not None:
                return self._logits
            self._borrow(self.preamble, wanted)
            start = min(self.shared_with(wanted), len(wanted) - 1)
            piece = wanted[start : start + self._piece]
            self._tokens = wanted[:start]
            self._logits = None
            self._logits = self._runtime.forward(self._state, start, piece)
            self._tokens = wanted[: start + len(piece)]
            return self._logits if len(self._tokens) == len(wanted) else None
