"""Rewrites an ONNX chat model so that one pass runs pieces of several sequences.

Every operator but attention treats each token alone, so the pieces are simply laid end to end.
Each attention node becomes one for each slot, with that slot's tokens and its own KV cache. No
piece is padded, and no cache is copied to join a batch.
"""

from pathlib import Path

import onnx
from onnx import TensorProto, helper

SLOTS = 4
_PRUNING = "/lm_head/prune/"


def add_slots(path: Path) -> None:
    """Replaces the graph at `path`, and leaves the weights in their file.

    Slot n takes `tokens.n`, the places of its tokens in `input_ids`; `last.n` and `length.n`, its
    sequence's last position and length; and its cache under the usual names, with `.n` added.
    `order` finds each token among the slots' results, and `rows` picks those that get logits.
    """
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    nodes = [new for node in graph.node for new in _rewritten(node)]
    inputs = [each for old in graph.input for each in _for_each_slot(old, "past_key_values.")]
    outputs = [each for old in graph.output for each in _for_each_slot(old, "present.")]
    outputs[0].type.tensor_type.ClearField("shape")
    describe = helper.make_tensor_value_info
    inputs += [describe(name, TensorProto.INT64, [None]) for name in ("order", "rows")]
    for slot in range(SLOTS):
        inputs.append(describe(f"tokens.{slot}", TensorProto.INT64, [None]))
        inputs.append(describe(f"last.{slot}", TensorProto.INT32, [1]))
        inputs.append(describe(f"length.{slot}", TensorProto.INT32, []))
    nodes, used = _needed(nodes, {each.name for each in outputs})
    inputs = [each for each in inputs if each.name in used]
    model.graph.CopyFrom(helper.make_graph(nodes, graph.name, inputs, outputs, graph.initializer))
    path.write_bytes(model.SerializeToString())


def _rewritten(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    if node.op_type == "GroupQueryAttention":
        return _attention_by_slot(node)
    # The builder keeps only the last token's row, and speculative tokens need a row each.
    if node.name == f"{_PRUNING}Gather":
        return [helper.make_node("Gather", [node.input[0], "rows"], node.output, axis=1)]
    if node.name == f"{_PRUNING}Unsqueeze":
        return [helper.make_node("Identity", node.input[:1], node.output)]
    return [node]


def _attention_by_slot(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    nodes = []
    for slot in range(SLOTS):
        own = onnx.NodeProto()
        own.CopyFrom(node)
        own.name = f"{node.name}.{slot}"
        # Queries, keys and values, or all three packed into the first.
        for index, name in enumerate(node.input[:3]):
            if name:
                own.input[index] = f"{own.name}/input_{index}"
                picked = [own.input[index]]
                nodes.append(helper.make_node("Gather", [name, f"tokens.{slot}"], picked, axis=1))
        own.input[3:7] = [f"{name}.{slot}" for name in (*node.input[3:5], "last", "length")]
        own.output[:] = [f"{name}.{slot}" for name in node.output]
        nodes.append(own)
    result = node.output[0]
    parts = [f"{result}.{slot}" for slot in range(SLOTS)]
    nodes.append(helper.make_node("Concat", parts, [f"{result}.all"], axis=1))
    nodes.append(helper.make_node("Gather", [f"{result}.all", "order"], [result], axis=1))
    return nodes


def _for_each_slot(value: onnx.ValueInfoProto, prefix: str) -> list[onnx.ValueInfoProto]:
    if not value.name.startswith(prefix):
        return [value]
    kind = value.type.tensor_type.elem_type
    names = (f"{value.name}.{slot}" for slot in range(SLOTS))
    return [helper.make_tensor_value_info(name, kind, [None] * 4) for name in names]


def _needed(nodes: list[onnx.NodeProto], used: set[str]) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes that lead to the values in `used`, and all the values that those read."""
    kept = []
    for node in reversed(nodes):
        if used.intersection(filter(None, node.output)):
            kept.append(node)
            used = used | set(node.input)
    return kept[::-1], used
