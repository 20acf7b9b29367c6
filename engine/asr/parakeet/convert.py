"""Converts a transformers Parakeet TDT checkpoint to int8 ONNX graphs. Runs as a subprocess.

The encoder turns a spectrogram into one vector for every 80 ms. The predictor is a small language
model, which reads the tokens so far. The joiner takes one vector of each, and scores the next token
and the number of frames that it lasts.
"""

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from antiphon.engine.runtime.onnx_graph import Graph, Value
from antiphon.engine.runtime.onnx_int8 import (
    multiply_at_once,
    multiply_by_blocks,
    multiply_by_rows,
    spread_out,
)

_MOST_FRAMES = 400
"""That is 32 s, and a recognizer is given at most 30."""
Multiply = Callable[[Graph, Value, Any], Value]


class Layers(Graph):
    """Parakeet's parts, on values of the shape (time, width)."""

    def __init__(self, weights: Any) -> None:
        super().__init__()
        self._weights = weights
        self._names_in_checkpoint = set(weights.keys())

    def weight(self, name: str) -> Any:
        return self._weights.get_tensor(name).astype(np.float32)

    def bias(self, name: str) -> Any:
        """Zero where the checkpoint has none."""
        name = f"{name}.bias"
        return self.weight(name) if name in self._names_in_checkpoint else np.float32(0)

    def linear(
        self, x: Value, name: str, multiply: Multiply, spread: bool = False, times: float = 1
    ) -> Value:
        weight, bias = self.weight(f"{name}.weight") * times, self.bias(name) * times
        weight = weight.reshape(len(weight), -1)
        product = multiply(self, *(spread_out(self, x, weight) if spread else (x, weight)))
        return self.op("Add", product, bias) if bias.any() else product

    def norm(self, x: Value, name: str) -> Value:
        return self.op("LayerNormalization", x, self.weight(f"{name}.weight"), self.bias(name))

    def swish(self, x: Value) -> Value:
        return self.op("QuickGelu", x, alpha=1.0)


class Conformer(Layers):
    """The encoder. Each block mixes distant frames by attention, and near ones by convolution."""

    def __init__(self, weights: Any, config: dict[str, Any]) -> None:
        super().__init__(weights)
        self._config = config
        self._heads = config["num_attention_heads"]
        self._head_size = config["hidden_size"] // self._heads
        x = self._subsampled(self.input("mel", 2))
        self._index_frames(self.op("Shape", x, end=1))
        for layer in range(config["num_hidden_layers"]):
            x = self._block(x, f"encoder.layers.{layer}")
        self.output = self.linear(x, "encoder_projector", multiply_by_blocks)

    def _subsampled(self, mel: Value) -> Value:
        """Three strided convolutions leave one frame in eight."""

        def convolved(x: Value, index: int, **attributes: Any) -> Value:
            name = f"encoder.subsampling.layers.{index}"
            return self.op("Conv", x, self.weight(f"{name}.weight"), self.bias(name), **attributes)

        strided = {"strides": [2, 2], "pads": [1, 1, 1, 1]}
        channels = self._config["subsampling_conv_channels"]
        x = self.op("Relu", convolved(self.op("Unsqueeze", mel, [0, 1]), 0, **strided))
        for index in (2, 5):
            x = convolved(x, index, group=channels, **strided)
            x = self.op("Relu", convolved(x, index + 1))
        x = self.op("Flatten", self.op("Transpose", x, perm=[0, 2, 1, 3]), axis=2)
        # This product's few huge inputs lose the rest in eight bits, and it is a small one.
        name = "encoder.subsampling.linear"
        scale = np.float32(self._config["hidden_size"] ** 0.5 if self._config["scale_input"] else 1)
        weight = self.weight(f"{name}.weight") * scale
        return self.op("Gemm", x, weight, self.bias(name) * scale, transB=1)

    def _index_frames(self, count: Value) -> None:
        """Works out, once for all blocks, the indices that depend on the number of frames."""
        frames = self.op("Range", 0, self.op("Squeeze", count), 1)
        column = self.op("Unsqueeze", frames, [1])
        self._neighbours = self.op("Add", column, np.arange(self._config["conv_kernel_size"]))
        # Of a table with a row for each distance, largest first, these rows are in use.
        self._first_distance = self.op("Sub", [_MOST_FRAMES], count)
        self._last_distance = self.op("Add", [_MOST_FRAMES - 1], count)
        # For each query and key, which of those rows is the distance between them.
        rows = self.op("Add", self.op("Sub", frames, column), self.op("Sub", count, 1))
        self._distance = self.op("Expand", rows, [self._heads, 1, 1])

    def _block(self, x: Value, name: str) -> Value:
        def fed_forward(x: Value, number: int) -> Value:
            # These two products make most of the rounding error, unless their inputs are spread.
            part = f"{name}.feed_forward{number}"
            y = self.norm(x, f"{name}.norm_feed_forward{number}")
            y = self.swish(self.linear(y, f"{part}.linear1", multiply_at_once, spread=True))
            y = self.linear(y, f"{part}.linear2", multiply_by_rows, spread=True, times=0.5)
            return self.op("Add", x, y)

        x = fed_forward(x, 1)
        attended = self._attend(self.norm(x, f"{name}.norm_self_att"), f"{name}.self_attn")
        x = self.op("Add", x, attended)
        x = self.op("Add", x, self._convolve(self.norm(x, f"{name}.norm_conv"), f"{name}.conv"))
        return self.norm(fed_forward(x, 2), f"{name}.norm_out")

    def _attend(self, x: Value, name: str) -> Value:
        """A query scores each key by its content, and also by its distance."""

        def by_head(letter: str, order: list[int]) -> Value:
            projected = self.linear(x, f"{name}.{letter}_proj", multiply_at_once)
            split = self.op("Reshape", projected, [0, self._heads, -1])
            return self.op("Transpose", split, perm=order)

        def biased(bias: str) -> Value:
            return self.op("Add", queries, self.weight(f"{name}.{bias}")[:, None])

        queries = by_head("q", [1, 0, 2])
        by_content = self.op("MatMul", biased("bias_u"), by_head("k", [1, 2, 0]))
        table = self._distance_keys(name)
        keys = self.op("Slice", table, self._first_distance, self._last_distance, [2])
        by_distance = self.op("MatMul", biased("bias_v"), keys)
        by_distance = self.op("GatherElements", by_distance, self._distance, axis=2)
        scale = np.float32(self._head_size**-0.5)
        shares = self.op("Softmax", self.op("Mul", self.op("Add", by_content, by_distance), scale))
        mixed = self.op("MatMul", shares, by_head("v", [1, 0, 2]))
        joined = self.op("Flatten", self.op("Transpose", mixed, perm=[1, 0, 2]))
        return self.linear(joined, f"{name}.o_proj", multiply_by_rows)

    def _distance_keys(self, name: str) -> Any:
        """These do not depend on the audio, so they are stored: (heads, head size, distances)."""
        width = self._config["hidden_size"]
        distances = np.arange(_MOST_FRAMES - 1, -_MOST_FRAMES, -1)
        angles = distances[:, None] * 10_000.0 ** (-np.arange(0, width, 2) / width)
        waves = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(-1, width)
        keys = self.weight(f"{name}.relative_k_proj.weight") @ waves.T.astype(np.float32)
        return keys.reshape(self._heads, self._head_size, -1)

    def _convolve(self, x: Value, name: str) -> Value:
        gated = self.linear(x, f"{name}.pointwise_conv1", multiply_at_once, spread=True)
        value, gate = self.ops("Split", 2, gated, axis=1, num_outputs=2)
        x = self.op("Mul", value, self.op("Sigmoid", gate))
        # The batch norm after the convolution is folded into its kernel.
        gain = self.weight(f"{name}.norm.weight")
        gain = gain / np.sqrt(self.weight(f"{name}.norm.running_var") + np.float32(1e-5))
        shift = self.bias(f"{name}.depthwise_conv") - self.weight(f"{name}.norm.running_mean")
        kernel = self.weight(f"{name}.depthwise_conv.weight")[:, 0].T * gain
        # The runtime's own convolution goes one channel at a time, which is far slower than this.
        reach = len(kernel) // 2
        windows = self.op("Gather", self.op("Pad", x, [reach, 0, reach, 0]), self._neighbours)
        x = self.op("ReduceSum", self.op("Mul", windows, kernel), [1], keepdims=0)
        x = self.op("Add", x, shift * gain + self.bias(f"{name}.norm"))
        return self.linear(self.swish(x), f"{name}.pointwise_conv2", multiply_by_rows)


def write_predictor(weights: Any, layers: int, path: Path) -> None:
    """One step of the LSTM. Its memory is each layer's output, and then each layer's cell."""
    net = Layers(weights)
    x = net.op("Gather", net.weight("decoder.embedding.weight"), net.input("token", 1, np.int64))
    before = net.ops("Split", 2 * layers, net.input("memory", 2), num_outputs=2 * layers)
    outputs, cells = [], []
    for layer in range(layers):
        names = [f"decoder.lstm.{{}}_{source}_l{layer}" for source in ("ih", "hh")]
        weight = np.concatenate([net.weight(name.format("weight")) for name in names], axis=1)
        bias = sum(net.weight(name.format("bias")) for name in names)
        gates = multiply_by_blocks(net, net.op("Concat", x, before[layer], axis=1), weight)
        gates = net.op("Add", gates, bias)
        admit, keep, news, show = net.ops("Split", 4, gates, axis=1, num_outputs=4)
        kept = net.op("Mul", net.op("Sigmoid", keep), before[layers + layer])
        cell = net.op("Add", kept, net.op("Mul", net.op("Sigmoid", admit), net.op("Tanh", news)))
        x = net.op("Mul", net.op("Sigmoid", show), net.op("Tanh", cell))
        outputs.append(x)
        cells.append(cell)
    memory = net.op("Concat", *outputs, *cells, axis=0)
    net.save(path, [net.linear(x, "decoder.decoder_projector", multiply_by_blocks), memory])


def write_joiner(weights: Any, path: Path) -> None:
    net = Layers(weights)
    joined = net.op("Relu", net.op("Add", net.input("frame", 2), net.input("prediction", 2)))
    net.save(path, [net.linear(joined, "joint.head", multiply_by_blocks)])


def convert(checkpoint: Path, target: Path, with_encoder: bool) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    if config.get("model_type") != "parakeet_tdt":
        raise ValueError(f"its model_type is {config.get('model_type')!r}, not 'parakeet_tdt'")
    with safe_open(checkpoint / "model.safetensors", "numpy") as weights:
        write_predictor(weights, config["num_decoder_layers"], target / "predictor.onnx")
        write_joiner(weights, target / "joiner.onnx")
        if with_encoder:
            encoder = Conformer(weights, config["encoder_config"])
            encoder.save(target / "encoder.onnx", [encoder.output])
    for name in ("config.json", "tokenizer.json"):
        shutil.copyfile(checkpoint / name, target / name)


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]), with_encoder=sys.argv[3] == "cpu")
