"""Stands in for torch's CUDA graphs on a CPU, and is as strict as they are.

A capture records the operators, and a replay runs those again on the very same tensors, with no
Python of the function's own. Whatever a real capture would refuse or freeze shows up here too.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from antiphon.engine.slots import graphs

NEED_THE_HOST = {"item", "_local_scalar_dense", "is_nonzero", "nonzero", "equal", "lift_fresh"}


class Recording(TorchDispatchMode):
    def __init__(self, card):
        super().__init__()
        self.card, self.operators = card, []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket.__name__ in NEED_THE_HOST:
            raise RuntimeError(f"operation not permitted when stream is capturing: {operator}")
        result = operator(*args, **(kwargs or {}))
        self.operators.append((operator, args, kwargs or {}, tree_leaves(result)))
        return result

    def replay(self):
        with _disable_current_modes():
            # Graphs that share a pool overwrite each other's results.
            for last in self.card.replayed[-1:]:
                for result in last.operators[-1][-1]:
                    result.fill_(-7)
            self.card.replayed.append(self)
            for operator, args, kwargs, fixed in self.operators:
                for old, new in zip(fixed, tree_leaves(operator(*args, **kwargs)), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)


class Card:
    def __init__(self, fails_at):
        self.captured, self.replayed, self._fails_at = 0, [], fails_at

    @contextmanager
    def graph(self, recording, pool, stream, capture_error_mode):
        self.captured += 1
        with recording:
            yield
        if self.captured == self._fails_at:
            raise torch.OutOfMemoryError("CUDA out of memory.\nSee the documentation.")


@contextmanager
def stand_in_graphs(fails_at=None):
    """Runners that are made in this block capture their steps. `fails_at` counts from 1."""
    card = Card(fails_at)
    functions = {
        "CUDAGraph": lambda: Recording(card),
        "graph": card.graph,
        "graph_pool_handle": object,
        "Stream": object,
        "stream": nullcontext,
        "synchronize": lambda: None,
    }
    with ExitStack() as patches:
        patches.enter_context(patch.multiple(torch.cuda, **functions))
        patches.enter_context(patch.object(graphs, "can_capture", lambda device: True))
        yield card
