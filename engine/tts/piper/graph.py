"""Cuts a Piper voice's one ONNX graph into three that can stream.

    encoder:  phoneme ids -> for each id, a duration and a Gaussian over latent frames
    flow:     frames drawn from those Gaussians -> the latent frames that the decoder takes
    decoder:  latent frames -> samples

What lay between them is done in NumPy, which puts durations and randomness in our hands. The
cuts are found by structure and weight names, since node names differ between exports.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path

import onnx
from onnx.utils import Extractor


def split_voice(model_path: Path, folder: Path) -> None:
    """Writes the three graphs, and how many frames each side the last two look at."""
    model = onnx.load(model_path)
    graph = model.graph
    producer = {output: node for node in graph.node for output in node.output}

    def consumer(tensor: str) -> onnx.NodeProto:
        node: onnx.NodeProto
        for node in graph.node:
            if tensor in node.input:
                return node
        raise ValueError(f"its graph has no use of {tensor}")

    duration_noise, frame_noise = (n for n in graph.node if n.op_type == "RandomNormalLike")
    (ceil,) = (node for node in graph.node if node.op_type == "Ceil")
    draw = frame_noise
    while draw.op_type != "Add":
        draw = consumer(draw.output[0])
    masking = producer[consumer("dec.conv_pre.weight").input[0]]
    names = {
        duration_noise.output[0]: "noise",
        consumer("enc_p.proj.weight").output[0]: "gaussians",
        ceil.input[0]: "durations",
        draw.output[0]: "drawn",
        masking.input[1]: "mask",
        masking.output[0]: "latent",
    }
    _expose(graph, names)

    speaker = [value.name for value in graph.input if value.name == "sid"]
    parts = {
        "encoder": (["input", "input_lengths", "scales", "noise"], ["gaussians", "durations"]),
        "flow": (["drawn", "mask"], ["latent"]),
        "decoder": (["latent"], [graph.output[0].name]),
    }
    extractor = Extractor(model)
    reach = {}
    for name, (inputs, outputs) in parts.items():
        part = extractor.extract_model(inputs + speaker, outputs)
        onnx.save(part, folder / f"{name}.onnx")
        if name != "encoder":
            reach[name] = _receptive_field(part.graph)
    (folder / "reach.json").write_text(json.dumps(reach))


def _expose(graph: onnx.GraphProto, names: Mapping[str, str]) -> None:
    """Renames tensors and declares their type, which lets them be inputs and outputs."""
    for node in graph.node:
        node.input[:] = [names.get(tensor, tensor) for tensor in node.input]
        node.output[:] = [names.get(tensor, tensor) for tensor in node.output]
    graph.value_info.extend(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * 3)
        for name in names.values()
    )


def _receptive_field(graph: onnx.GraphProto) -> int:
    """How many input frames to either side can change a frame's output.

    A convolution that keeps its input's length looks as far as it pads, in its own time steps.
    """
    paths = {graph.input[0].name: (0.0, 1)}  # tensor -> (reach in frames, steps to a frame)
    for node in graph.node:
        if arriving := [paths[tensor] for tensor in node.input if tensor in paths]:
            reach, steps = max(arriving)
            if node.op_type in ("Conv", "ConvTranspose"):
                attributes = {attribute.name: attribute.ints for attribute in node.attribute}
                steps *= attributes.get("strides", [1])[0]
                reach += max(attributes.get("pads", [0])) / steps
            paths.update(dict.fromkeys(node.output, (reach, steps)))
    return math.ceil(paths[graph.output[0].name][0])
