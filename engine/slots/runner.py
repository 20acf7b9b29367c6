"""Takes the new tokens of several sequences, and runs them through a decoder in one pass."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from antiphon.engine.slots import graphs
from antiphon.engine.slots.cache import Past, SlotCache
from antiphon.engine.slots.shapes import batches, padded, sizes
from antiphon.engine.slots.stack import Stack

_GPU_SLOTS, _CPU_SLOTS = 16, 4
GPU_PIECE, _CPU_PIECE = 256, 48
"""The most tokens in a pass, padding included. More would keep other sequences waiting."""
_SHORTEST_SPAN = 256

Head = Callable[..., tuple[Tensor, Tensor]]
"""Makes a `Result`'s two parts for all rows, from their last hidden states and their `extras`.

It is captured with the decoder, so it must keep to the rules of `Graphs`.
"""


class Row(NamedTuple):
    """One sequence's part of a pass: `inputs` replace what `past` holds from position `start`."""

    past: Past
    start: int
    inputs: Sequence[int] | Tensor
    """Token ids if the runner has an embedding, and otherwise embeddings."""
    extras: tuple[Tensor, ...] = ()


class Result(NamedTuple):
    on_host: Any
    """A small array, such as the chosen token. It is all that is read back from the device."""
    on_device: Tensor


class Runner:
    """Runs rows on a `Stack`. Without a head, a row's result is its hidden states."""

    def __init__(
        self,
        stack: Stack,
        context: int,
        head: Head | None = None,
        embedding: Callable[[Tensor], Tensor] | None = None,
        blank_extras: tuple[Tensor, ...] = (),
        most_slots: int | None = None,
    ) -> None:
        """`blank_extras` are harmless `extras`, for the rows that only pad a batch."""
        on_gpu = graphs.can_capture(stack.device)
        self.context = context
        self.piece = GPU_PIECE if on_gpu else _CPU_PIECE
        """A longer prompt should be given in several rows, one after another."""
        self._stack, self._head, self._embedding = stack, head, embedding
        self._blank_extras = blank_extras
        most_slots = most_slots or (_GPU_SLOTS if on_gpu else _CPU_SLOTS)
        self._cache = SlotCache(stack, context, most_slots)
        self.slots = self._cache.slots
        self._lock = threading.Lock()
        self.graphs = graphs.Graphs(self.step, stack.device)
        self._row_counts = sizes(1, self.slots)
        self._widths = [1, *sizes(16, self.piece, factor=4)]
        self._spans = sizes(_SHORTEST_SPAN, context)
        if on_gpu:
            with torch.inference_mode():
                self.graphs.capture(self._examples())

    def run(self, rows: Sequence[Row]) -> list[Result]:
        """Each row must be of a different sequence. Blocks."""
        if any(row.start + len(row.inputs) > self.context for row in rows):
            raise ValueError(f"a sequence is longer than the context of {self.context}")
        results: dict[int, Result] = {}
        widths = [self._padded(len(row.inputs), self._widths) for row in rows]
        with self._lock, torch.inference_mode():
            for batch in batches(widths, self.piece, self.slots):
                results.update(zip(batch, self._pass([rows[at] for at in batch]), strict=True))
        return [results[at] for at in range(len(rows))]

    def copy(self, source: Past, target: Past, length: int) -> None:
        with self._lock, torch.inference_mode():
            self._cache.copy(source, target, length)

    def step(self, inputs: Tensor, layout: Tensor, span: int, *extras: Tensor) -> Sequence[Tensor]:
        """What is captured. `layout` has each row's slot, start and number of real tokens."""
        slots, starts, counts = layout.unbind(1)
        offsets = torch.arange(inputs.shape[1], device=layout.device)
        real = offsets < counts[:, None]
        positions = (starts[:, None] + offsets).masked_fill(~real, self._cache.scratch)
        hidden = self._embedding(inputs) if self._embedding else inputs
        hidden = self._stack(hidden, self._cache.memory, slots, positions, span)
        if self._head is None:
            return [hidden]
        rows = torch.arange(len(layout), device=layout.device)
        return self._head(hidden[rows, (counts - 1).clamp(min=0)], *extras)

    def _pass(self, rows: Sequence[Row]) -> list[Result]:
        ends = [row.start + len(row.inputs) for row in rows]
        slots = self._cache.seat([row.past for row in rows], ends)
        count = self._padded(len(rows), self._row_counts)
        width = self._padded(max(len(row.inputs) for row in rows), self._widths)
        span = self._padded(max(ends), self._spans)
        outputs = self.graphs(*self._arguments(rows, slots, count, width, span))
        if self._head is None:
            pairs = zip(rows, outputs[0], strict=False)
            return [Result(None, hidden[: len(row.inputs)]) for row, hidden in pairs]
        return list(map(Result, outputs[0].cpu().numpy(), outputs[1].unbind()))[: len(rows)]

    def _arguments(
        self, rows: Sequence[Row], slots: Sequence[int], count: int, width: int, span: int
    ) -> graphs.Arguments:
        """The arguments of `step`, padded to `count` rows of `width` tokens."""
        blanks = count - len(rows)
        layout = [(slot, row.start, len(row.inputs)) for slot, row in zip(slots, rows, strict=True)]
        if self._embedding:
            ids = [[*row.inputs, *[0] * (width - len(row.inputs))] for row in rows]
            inputs = torch.tensor(ids + [[0] * width] * blanks)
        else:
            stack = self._stack
            inputs = torch.zeros(count, width, stack.width, dtype=stack.dtype, device=stack.device)
            for at, row in enumerate(rows):
                inputs[at, : len(row.inputs)] = row.inputs
        extras = [row.extras for row in rows] + [self._blank_extras] * blanks
        stacked = [torch.stack(kind) for kind in zip(*extras, strict=True)]
        return inputs, torch.tensor(layout + [(0, 0, 0)] * blanks), span, *stacked

    def _examples(self) -> Iterator[graphs.Arguments]:
        """A batch of nothing but padding in each shape that `batches` can give."""
        for span in reversed(self._spans):
            for count in reversed(self._row_counts):
                for width in reversed(self._widths):
                    if count * width <= self.piece:
                        yield self._arguments((), (), count, width, span)

    def _padded(self, size: int, choices: Sequence[int]) -> int:
        """Without graphs, padding would only be waste."""
        return padded(size, choices) if self.graphs else size
