"""One KV cache of fixed size, whose slots go to the sequences that are running."""

import math
import weakref
from collections import OrderedDict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from antiphon.engine.slots.stack import Stack


class Past:
    """The keys and values of one sequence. Dropping it frees its slot."""

    def __init__(self) -> None:
        self.length = 0
        self.slot: int | None = None
        self.saved: Tensor | None = None
        """Its contents while it has no slot. They never change, so several may share them."""


class SlotCache:
    """Seats sequences in slots. There may be more sequences than slots.

    The one that has rested longest then gives up its slot, and its contents are saved in a tensor
    of just their size. That is one copy within the device, and nothing is computed again.
    """

    def __init__(self, stack: Stack, context: int, most_slots: int) -> None:
        self.scratch = context
        """A position past the end of each slot. Padding writes there, and nothing reads it."""
        self.slots = most_slots
        if stack.device.type == "cuda":
            torch.cuda.empty_cache()
            free, _ = torch.cuda.mem_get_info()
            slot_bytes = math.prod(stack.cache_shape(1, context)) * stack.dtype.itemsize
            # The other half is left for other models, saved sequences and working memory.
            self.slots = max(1, min(most_slots, free // 2 // slot_bytes))
        self.memory = _zeros(stack.cache_shape(self.slots, context + 1), stack.dtype, stack.device)
        self._owners: OrderedDict[int, weakref.ref[Past] | None]
        self._owners = OrderedDict.fromkeys(range(self.slots))
        """By slot, the least recently used first."""
        self._written = [0] * self.slots

    def seat(self, pasts: Sequence[Past], lengths: Sequence[int]) -> list[int]:
        """A slot for each of these sequences, which a pass is about to fill to `lengths`."""
        for past in pasts:
            if past.slot is not None:
                self._owners.move_to_end(past.slot)
        slots = [self._move_in(past) if past.slot is None else past.slot for past in pasts]
        for past, slot, length in zip(pasts, slots, lengths, strict=True):
            past.length = length
            self._written[slot] = max(self._written[slot], length)
        return slots

    def copy(self, source: Past, target: Past, length: int) -> None:
        """Makes `target` hold the first `length` positions of `source`."""
        if target.slot is not None:
            self._owners[target.slot] = None
        target.saved, target.slot, target.length = self._contents(source, length), None, length

    def _move_in(self, past: Past) -> int:
        free = (slot for slot in self._owners if self._owner(slot) is None)
        slot = next(free, next(iter(self._owners)))
        if owner := self._owner(slot):
            owner.saved, owner.slot = self._contents(owner, owner.length), None
        # The mask gives old values a weight of zero, but zero times one that overflowed is NaN.
        self.memory[:, slot, : self._written[slot]] = 0
        self._written[slot] = past.length
        if past.saved is not None:
            self.memory[:, slot, : past.length] = past.saved
        past.slot, past.saved = slot, None
        self._owners[slot] = weakref.ref(past)
        self._owners.move_to_end(slot)
        return slot

    def _owner(self, slot: int) -> Past | None:
        reference = self._owners[slot]
        return reference() if reference else None

    def _contents(self, past: Past, length: int) -> Tensor:
        if past.saved is not None:
            return past.saved[:, :length]
        return self.memory[:, past.slot, :length].clone()


def _zeros(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    if device.type != "cpu":
        return torch.zeros(shape, dtype=dtype, device=device)
    # Unlike torch's zeros, numpy's take no memory until they are written.
    pages = np.zeros(math.prod(shape) * dtype.itemsize, np.uint8)
    return torch.from_numpy(pages).view(dtype).view(shape)
