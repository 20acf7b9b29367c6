"""Writes an ONNX graph one operator at a time."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Value = str
_RUNTIME_OPS = "com.microsoft"


class Graph:
    """Owns the nodes and weights of a graph that is being written."""

    def __init__(self) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._names = (f"v{number}" for number in itertools.count())

    def input(self, name: str, rank: int, kind: type = np.float32) -> Value:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
        self._inputs.append(helper.make_tensor_value_info(name, element, [None] * rank))
        return name

    def constant(self, array: Any) -> Value:
        self._constants.append(numpy_helper.from_array(np.asarray(array), next(self._names)))
        return self._constants[-1].name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        """An input that is no `Value` becomes a constant."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, count: int, *inputs: Any, **attributes: Any) -> list[Value]:
        """For an operator with `count` results."""
        values = [each if isinstance(each, Value) else self.constant(each) for each in inputs]
        results = list(itertools.islice(self._names, count))
        domain = None if onnx.defs.has(kind) else _RUNTIME_OPS
        self._nodes.append(helper.make_node(kind, values, results, domain=domain, **attributes))
        return results

    def keep(self, node: onnx.NodeProto) -> None:
        """Takes over a node of a model that is being rewritten."""
        self._nodes.append(node)

    def name(self, value: Value, name: str) -> None:
        """Gives a value the name by which such nodes know it."""
        self._nodes.append(helper.make_node("Identity", [value], [name]))

    def in_place_of(self, model: onnx.ModelProto) -> onnx.ModelProto:
        """A model with these nodes, and with `model`'s inputs, outputs and remaining weights."""
        old = model.graph
        used = {name for node in self._nodes for name in node.input}
        weights = [tensor for tensor in old.initializer if tensor.name in used] + self._constants
        graph = helper.make_graph(self._nodes, old.name, old.input, old.output, weights)
        return helper.make_model(
            graph, opset_imports=model.opset_import, ir_version=model.ir_version
        )

    def save(self, path: Path, outputs: Sequence[Value]) -> None:
        results = [helper.make_tensor_value_info(v, onnx.TensorProto.FLOAT, None) for v in outputs]
        graph = helper.make_graph(self._nodes, path.stem, self._inputs, results, self._constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_RUNTIME_OPS, 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
