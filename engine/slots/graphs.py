"""Captures a function as a CUDA graph for each shape of its arguments, and replays those."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

Arguments = Sequence[Tensor | int]


def can_capture(device: torch.device) -> bool:
    return bool(device.type == "cuda")


class _Graph(NamedTuple):
    graph: Any
    inputs: Arguments
    outputs: Sequence[Tensor]


class Graphs:
    """Calls a function by replaying its graph, or eagerly if the arguments have none.

    A replay runs no Python. So the function must not read a tensor's value, make a tensor from a
    list, or use any tensor that is later replaced. Its tensor arguments may be on any device.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]], device: torch.device) -> None:
        self.failure: str | None = None
        """Why there are no graphs, if their capture failed."""
        self._function = function
        self._device = device
        self._graphs: dict[Hashable, _Graph] = {}
        self._replaying = threading.Lock()

    def __len__(self) -> int:
        return len(self._graphs)

    def capture(self, examples: Iterable[Arguments]) -> None:
        """Runs the function on each example, which must be harmless. Give the largest first."""
        # The graphs share their working memory, so it is only as much as the largest needs.
        pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        torch.cuda.synchronize()
        try:
            # `torch.cuda.graph` leaves its stream as the current one if a capture fails.
            with torch.cuda.stream(stream):
                for example in examples:
                    inputs = self._on_device(example, copy=True)
                    # Libraries set themselves up on a first call, which a graph cannot record.
                    self._function(*inputs)
                    graph = torch.cuda.CUDAGraph()
                    # In the default mode, another thread's use of the GPU would spoil the capture.
                    with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                        outputs = self._function(*inputs)
                    self._graphs[_shapes(example)] = _Graph(graph, inputs, outputs)
        except RuntimeError as error:
            # A spoiled capture raises again as it ends, and the first error is the telling one.
            self.failure = str(error.__context__ or error).strip().partition("\n")[0]
            self._graphs.clear()
        torch.cuda.synchronize()

    def __call__(self, *arguments: Tensor | int) -> Sequence[Tensor]:
        captured = self._graphs.get(_shapes(arguments))
        if captured is None:
            return self._function(*self._on_device(arguments, copy=False))
        with self._replaying:
            for fixed, given in zip(captured.inputs, arguments, strict=True):
                if not isinstance(fixed, int):
                    fixed.copy_(given)
            captured.graph.replay()
            # The next replay of any graph may overwrite the outputs.
            return [output.clone() for output in captured.outputs]

    def _on_device(self, arguments: Arguments, copy: bool) -> Arguments:
        return [a if isinstance(a, int) else a.to(self._device, copy=copy) for a in arguments]


def _shapes(arguments: Arguments) -> Hashable:
    return tuple(each if isinstance(each, int) else each.shape for each in arguments)
