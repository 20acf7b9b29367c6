"""Cuts Kokoro's one ONNX graph into steps that run one after another, and exposes its durations.

A long clause takes seconds. As one job it would keep every other call waiting for that long, or
lose all its work when it was pre-empted. The steps together compute what the whole graph does.
"""

from pathlib import Path

import onnx
from onnx.utils import Extractor

# Nine tenths of the time goes to the convolutions of the vocoder, which the graph calls generator.
_CONVOLUTIONS_IN_A_STEP = 4


def split_graph(model_path: Path, folder: Path) -> None:
    """Writes the steps, whose names sort in order. Each takes by name what earlier ones give."""
    model = onnx.load(model_path)
    graph = model.graph
    _expose_durations(graph)
    steps = _steps(graph)
    varying = {value.name for value in graph.input}.union(*map(_made_by, steps))
    extractor = Extractor(onnx.shape_inference.infer_shapes(model))
    wanted = {"waveform", "durations"}
    for number, step in reversed(list(enumerate(steps))):
        made = _made_by(step)
        inputs = {tensor for node in step for tensor in node.input} & varying - made
        part = extractor.extract_model(sorted(inputs), sorted(made & wanted))
        onnx.save(part, folder / f"step-{number:03}.onnx")
        wanted |= inputs


def _expose_durations(graph: onnx.GraphProto) -> None:
    """The graph rounds each phoneme's length to whole frames, and then clips it to at least one."""
    (rounded,) = (node.output[0] for node in graph.node if node.op_type == "Round")
    at, clip = next((at, node) for at, node in enumerate(graph.node) if rounded in node.input)
    graph.node.insert(at + 1, onnx.helper.make_node("Identity", clip.output, ["durations"]))


def _steps(graph: onnx.GraphProto) -> list[list[onnx.NodeProto]]:
    """The nodes that depend on the input. Each step gets its own copy of the constants it needs."""
    varying = {value.name for value in graph.input}
    steps: list[list[onnx.NodeProto]] = [[]]
    convolutions = 0
    for node in graph.node:
        if varying.isdisjoint(node.input):
            continue
        if node.op_type.startswith("Conv") and "/generator/" in node.name:
            convolutions += 1
            if convolutions % _CONVOLUTIONS_IN_A_STEP == 0:
                steps.append([])
        steps[-1].append(node)
        varying.update(node.output)
    return steps


def _made_by(nodes: list[onnx.NodeProto]) -> set[str]:
    return {tensor for node in nodes for tensor in node.output if tensor}
