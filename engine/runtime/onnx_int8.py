"""Ways to write a graph's matrix products in eight bits. Weights are (outputs, inputs)."""

from typing import Any

import numpy as np

from antiphon.engine.runtime.onnx_graph import Graph, Value

_BLOCK = 128
_NEIGHBOURS = 32
_TINY = np.float32(1e-12)


def multiply_at_once(net: Graph, x: Value, weight: Any) -> Value:
    """The fastest product. All rows share one scale, so they must be of a size, as after a norm."""
    # Seven bits, since sums of eight-bit products overflow on CPUs without VNNI.
    scale = np.maximum(np.abs(weight).max(axis=1) / 63, _TINY)
    return net.op("DynamicQuantizeMatMul", x, np.round(weight.T / scale).astype(np.int8), scale)


def multiply_by_rows(net: Graph, x: Value, weight: Any) -> Value:
    """Nearly as fast, and a few huge rows do not set the scale of the others."""
    peak = net.op("Max", net.op("ReduceMax", net.op("Abs", x), [-1]), _TINY)
    return net.op("Mul", multiply_at_once(net, net.op("Div", x, peak), weight), peak)


def spread_out(net: Graph, x: Value, weight: Any) -> tuple[Value, Any]:
    """The same product, with a huge value shared among its neighbours, so that it rounds better.

    Both sides are turned by one Hadamard matrix, and the two turns cancel.
    """
    turn = np.ones((1, 1), np.float32)
    while len(turn) < _NEIGHBOURS:
        turn = np.block([[turn, turn], [turn, -turn]]) / np.float32(2**0.5)
    turned = net.op("MatMul", net.op("Reshape", x, [-1, _NEIGHBOURS]), turn)
    turned_weight = (weight.reshape(-1, _NEIGHBOURS) @ turn).reshape(weight.shape)
    return net.op("Reshape", turned, [-1, weight.shape[1]]), turned_weight


def multiply_by_blocks(net: Graph, x: Value, weight: Any) -> Value:
    """A row's result does not depend on the rows beside it, as checking a guess requires."""
    blocks = weight.reshape(len(weight), -1, _BLOCK)
    scale = np.maximum(np.abs(blocks).max(axis=2, keepdims=True) / 127, _TINY)
    integers = (np.round(blocks / scale) + 128).astype(np.uint8)
    sizes = {"N": weight.shape[0], "K": weight.shape[1], "bits": 8, "block_size": _BLOCK}
    return net.op("MatMulNBits", x, integers, scale.reshape(-1), accuracy_level=4, **sizes)
