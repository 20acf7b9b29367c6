"""Rewrites the products of a float32 ONNX chat model in eight-bit integers.

At four bits, a model of a few hundred million parameters changes one likeliest token in five.
"""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from antiphon.engine.runtime.onnx_graph import Graph, Value

_BLOCK = 64
_TINY = np.float32(1e-12)


def _by_rows(net: Graph, x: Value, weight: Any) -> Value:
    """One scale for each token and each output. It prefills twice as fast as blocks do."""
    # Seven bits, since sums of eight-bit products overflow on CPUs without VNNI.
    scale = np.maximum(np.abs(weight).max(axis=0) / 63, _TINY)
    integers = np.round(weight / scale).astype(np.int8)
    # Each token is scaled alone, so its result does not depend on the other tokens of its pass.
    peak = net.op("Max", net.op("ReduceMax", net.op("Abs", x), [-1]), _TINY)
    step = np.float32(1 / 127)
    middle = np.uint8(128)
    rows = net.op("QuantizeLinear", net.op("Div", x, peak), step, middle)
    return net.op("Mul", net.op("MatMulIntegerToFloat", rows, integers, step, scale, middle), peak)


def multiply_by_blocks(net: Graph, x: Value, weight: Any) -> Value:
    """One scale for each block of inputs. It is slower, but a few huge inputs spoil no others."""
    inputs, outputs = weight.shape
    blocks = np.pad(weight.T, ((0, 0), (0, -inputs % _BLOCK))).reshape(outputs, -1, _BLOCK)
    scale = np.maximum(np.abs(blocks).max(axis=2, keepdims=True) / 127, _TINY)
    integers = (np.round(blocks / scale) + 128).astype(np.uint8)
    sizes = {"N": outputs, "K": inputs, "bits": 8, "block_size": _BLOCK}
    return net.op("MatMulNBits", x, integers, scale.reshape(-1), accuracy_level=4, **sizes)


def quantize(path: Path) -> None:
    """Replaces the model at `path` and the data file beside it."""
    model = onnx.load(path)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    net = Graph()
    for node in model.graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights:
            # The last product gives the logits, so it must be precise. It runs on few tokens.
            multiply = multiply_by_blocks if "lm_head" in node.name else _by_rows
            weight = numpy_helper.to_array(weights[node.input[1]])
            net.name(multiply(net, node.input[0], weight), node.output[0])
        else:
            net.keep(node)
    data = path.with_name(path.name + ".data")
    data.unlink()
    onnx.save(net.in_place_of(model), path, save_as_external_data=True, location=data.name)
    # onnx makes that file private, which a server that runs as another user could not read.
    shutil.copymode(path, data)
