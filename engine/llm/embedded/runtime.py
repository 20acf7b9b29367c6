"""What runs an embedded model's weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from antiphon.engine.llm.embedded.scores import Scores

ATTENTION_LAYERS = {"attention", "full_attention", "sliding_attention", "chunked_attention"}
"""The kinds of layer, as transformers names them, whose past is keys and values."""


class Piece(NamedTuple):
    """One sequence's part of a pass: `tokens` replace what `state` holds from position `start`."""

    state: Any
    start: int
    tokens: Sequence[int]
    rows: int = 1
    """How many of the last tokens need their scores. Over one only for speculative tokens."""


class Runtime(Protocol):
    """Runs the weights that all calls share. Its methods block, and change only a `state`."""

    context: int
    slots: int
    """The most pieces in one pass."""
    can_speculate: bool

    def new_state(self) -> Any: ...

    def copy(self, source: Any, target: Any, length: int) -> None: ...

    def forward(self, pieces: Sequence[Piece]) -> list[list[Scores]]:
        """Runs one pass, and returns the scores of each piece's rows."""
