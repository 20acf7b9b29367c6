"""What runs an embedded model's weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from antiphon.engine.runtime.logits import Logits

ATTENTION_LAYERS = {"attention", "full_attention", "sliding_attention", "chunked_attention"}
"""The kinds of layer, as transformers names them, whose past is keys and values."""


class Runtime(Protocol):
    """Shared weights. Its calls block, and keep all that they learn in `state`."""

    @property
    def context(self) -> int: ...

    def new_state(self) -> Any: ...

    def copy(self, source: Any, target: Any, length: int) -> None: ...

    def forward(self, state: Any, start: int, tokens: Sequence[int]) -> Logits:
        """Forgets everything from position `start` on, and reads `tokens` there."""


class Piece(NamedTuple):
    """One sequence's part of a pass: the arguments of `Runtime.forward`, and what to give back."""

    state: Any
    start: int
    tokens: Sequence[int]
    rows: int
    """How many of the last tokens need their logits. At least one."""


@runtime_checkable
class BatchRuntime(Protocol):
    """A runtime that also has this shares a pass among calls, and can check a guess."""

    @property
    def slots(self) -> int:
        """The most pieces in one pass."""

    def forward_batch(self, pieces: Sequence[Piece]) -> list[Logits]:
        """For each piece, its rows of logits."""
