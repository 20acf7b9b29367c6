"""Merges the reader's adapter into its base, as an int8 ONNX graph. Runs as a subprocess."""

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from antiphon.engine.forms.reader.weights import ADAPTER
from antiphon.engine.llm.onnx.quantize import multiply_by_blocks
from antiphon.engine.runtime.onnx_graph import Graph, Value


def merged(checkpoint: Path) -> dict[str, Any]:
    weights = load_file(checkpoint / "model.safetensors")
    trained = {name: each.astype(np.float32) for name, each in load_file(ADAPTER).items()}
    for name in [name.removesuffix(".up") for name in trained if name.endswith(".up")]:
        change = trained.pop(f"{name}.up") @ trained.pop(f"{name}.down")
        trained[f"{name}.weight"] = weights[f"{name}.weight"] + change
    return weights | trained


def bert(
    net: Graph, weights: dict[str, Any], checkpoint: Path
) -> tuple[Value, Callable[[Value, str], Value]]:
    """Adds BERT, on one sequence. Returns each token's state, and a function that adds a head."""
    config = json.loads((checkpoint / "config.json").read_bytes())

    def linear(x: Value, name: str) -> Value:
        weight = weights[f"{name}.weight"].T
        in_bert = name.startswith("bert")
        product = multiply_by_blocks(net, x, weight) if in_bert else net.op("MatMul", x, weight)
        return net.op("Add", product, weights[f"{name}.bias"])

    def add_and_norm(name: str, *parts: Value) -> Value:
        gain, bias = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        total = net.op("Sum", *parts)
        return net.op("LayerNormalization", total, gain, bias, epsilon=config["layer_norm_eps"])

    def embedding(kind: str) -> Value:
        # Half precision halves the largest table, and is only looked up.
        table = weights[f"bert.embeddings.{kind}_embeddings.weight"].astype(np.float16)
        return net.op("Cast", net.op("Gather", table, net.input(kind, 2, np.int64)), to=1)

    x = add_and_norm("bert.embeddings", *map(embedding, ("word", "position", "token_type")))
    for number in range(config["num_hidden_layers"]):
        layer = f"bert.encoder.layer.{number}"
        parts = (linear(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value"))
        mixed = net.op("MultiHeadAttention", *parts, num_heads=config["num_attention_heads"])
        attention = f"{layer}.attention.output"
        x = add_and_norm(attention, x, linear(mixed, f"{attention}.dense"))
        wide = net.op("Gelu", linear(x, f"{layer}.intermediate.dense"))
        x = add_and_norm(f"{layer}.output", x, linear(wide, f"{layer}.output.dense"))
    return x, linear


def convert(checkpoint: Path, target: Path) -> None:
    """The graph gives the answer's scores, and each token's as the first and as the last of a
    value."""
    net = Graph()
    x, linear = bert(net, merged(checkpoint), checkpoint)
    first = net.op("Gather", x, np.int64(0), axis=1)
    net.save(target / "model.onnx", [linear(first, "answer"), linear(x, "span")])
    shutil.copyfile(checkpoint / "tokenizer.json", target / "tokenizer.json")


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
