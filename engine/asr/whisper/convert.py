"""Converts a transformers Whisper checkpoint to two int8 ONNX graphs. Runs as a subprocess.

The usual exports fix the window at 30 s. Here the encoder takes any length, and the decoder reads
any number of tokens at once and attends to the audio and the silence after it as separate inputs.
Keys have the shape (heads, head size, time), and values (heads, time, head size).
"""

import json
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from transformers import WhisperForConditionalGeneration

from antiphon.engine.runtime.onnx_graph import Graph, Value
from antiphon.engine.runtime.onnx_int8 import multiply_by_blocks, multiply_by_rows

Memory = tuple[Value, Value, Value | None]
"""Keys, values, and what to add to their scores."""
_ENGLISH_ONLY_VOCABULARY = 51_864


class Layers(Graph):
    """Whisper's parts, on values of the shape (time, width)."""

    def __init__(self, model: Any, multiply: Callable[[Graph, Value, Any], Value]) -> None:
        super().__init__()
        self.multiply = multiply
        self._weights = {name: each.float().numpy() for name, each in model.state_dict().items()}
        self._heads = model.config.decoder_attention_heads
        self._head_size = model.config.d_model // self._heads
        self.attention: dict[str, Value] = {}
        """For each use of `attend`, the weights on its first memory: (heads, tokens, time)."""

    def weight(self, name: str) -> Any:
        return self._weights[f"model.{name}"]

    def linear(self, x: Value, name: str) -> Value:
        product = self.multiply(self, x, self.weight(f"{name}.weight"))
        bias = self._weights.get(f"model.{name}.bias")
        return product if bias is None else self.op("Add", product, bias)

    def norm(self, x: Value, name: str) -> Value:
        gain = self.weight(f"{name}.weight")
        bias = self.weight(f"{name}.bias")
        return self.op("LayerNormalization", x, gain, bias)

    def convolve(self, x: Value, name: str, stride: int) -> Value:
        kernel = self.weight(f"{name}.weight")
        bias = self.weight(f"{name}.bias")
        return self.op("Gelu", self.op("Conv", x, kernel, bias, pads=[1, 1], strides=[stride]))

    def feed_forward(self, x: Value, layer: str) -> Value:
        wide = self.linear(self.norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        return self.op("Add", x, self.linear(self.op("Gelu", wide), f"{layer}.fc2"))

    def keys_and_values(self, x: Value, name: str) -> tuple[Value, Value]:
        keys = self._by_head(self.linear(x, f"{name}.k_proj"), (1, 2, 0))
        return keys, self._by_head(self.linear(x, f"{name}.v_proj"), (1, 0, 2))

    def attend(self, x: Value, name: str, memories: Sequence[Memory]) -> Value:
        """Attends to all `memories` as if they were one, without copying them together."""
        queries = self.op(
            "Mul", self.linear(x, f"{name}.q_proj"), np.float32(self._head_size**-0.5)
        )
        queries = self._by_head(queries, (1, 0, 2))
        scores = []
        for keys, _, bias in memories:
            product = self.op("MatMul", queries, keys)
            scores.append(self.op("Add", product, bias) if bias else product)
        shares = [self.op("Softmax", self.op("Concat", *scores, axis=-1))]
        if len(memories) > 1:
            lengths = self.op("Concat", *(self.op("Shape", s, start=-1) for s in scores), axis=0)
            shares = self.ops("Split", len(scores), *shares, lengths, axis=-1)
        self.attention[name] = shares[0]
        parts = [self.op("MatMul", s, m[1]) for s, m in zip(shares, memories, strict=True)]
        mixed = self.op("Transpose", self.op("Sum", *parts), perm=(1, 0, 2))
        return self.linear(self.op("Reshape", mixed, [0, -1]), f"{name}.out_proj")

    def attend_to_itself(self, x: Value, name: str) -> Value:
        projected = [self.op("Unsqueeze", self.linear(x, f"{name}.{p}_proj"), [0]) for p in "qkv"]
        mixed = self.op("MultiHeadAttention", *projected, num_heads=self._heads)
        return self.linear(self.op("Squeeze", mixed, [0]), f"{name}.out_proj")

    def _by_head(self, x: Value, order: tuple[int, ...]) -> Value:
        split = self.op("Reshape", x, [0, self._heads, self._head_size])
        return self.op("Transpose", split, perm=order)


def write_encoder(model: Any, path: Path) -> None:
    """From a log-mel spectrogram to the keys and values that each decoder layer attends to."""
    net = Layers(model, multiply_by_rows)
    x = net.convolve(net.convolve(net.input("mel", 3), "encoder.conv1", 1), "encoder.conv2", 2)
    x = net.op("Transpose", net.op("Squeeze", x, [0]))
    positions = net.weight("encoder.embed_positions.weight")
    x = net.op("Add", x, net.op("Slice", positions, [0], net.op("Shape", x, end=1)))
    for layer in (f"encoder.layers.{index}" for index in range(model.config.encoder_layers)):
        normed = net.norm(x, f"{layer}.self_attn_layer_norm")
        x = net.op("Add", x, net.attend_to_itself(normed, f"{layer}.self_attn"))
        x = net.feed_forward(x, layer)
    x = net.norm(x, "encoder.layer_norm")
    outputs = list[Value]()
    # An error in a key shifts every token's attention, so these get all eight bits.
    net.multiply = multiply_by_blocks
    for index in range(model.config.decoder_layers):
        outputs += net.keys_and_values(x, f"decoder.layers.{index}.encoder_attn")
    net.save(path, outputs)


def write_decoder(model: Any, path: Path) -> None:
    """From new tokens to their logits, their alignment, and the keys and values of all so far."""
    net = Layers(model, multiply_by_blocks)
    tokens = net.input("tokens", 1, np.int64)
    positions = net.input("positions", 1, np.int64)
    causal = net.input("causal", 2)
    silence_bias = net.input("silence_bias", 1)
    words = net.op("Gather", net.weight("decoder.embed_tokens.weight").astype(np.float16), tokens)
    places = net.op("Gather", net.weight("decoder.embed_positions.weight"), positions)
    x = net.op("Add", net.op("CastLike", words, places), places)
    outputs = list[Value]()
    for index in range(model.config.decoder_layers):
        layer = f"decoder.layers.{index}"
        past, heard, silence = (
            (net.input(f"{kind}.{2 * index}", 3), net.input(f"{kind}.{2 * index + 1}", 3))
            for kind in ("past", "heard", "silence")
        )
        normed = net.norm(x, f"{layer}.self_attn_layer_norm")
        keys, values = net.keys_and_values(normed, f"{layer}.self_attn")
        keys = net.op("Concat", past[0], keys, axis=2)
        values = net.op("Concat", past[1], values, axis=1)
        outputs += keys, values
        x = net.op("Add", x, net.attend(normed, f"{layer}.self_attn", [(keys, values, causal)]))
        normed = net.norm(x, f"{layer}.encoder_attn_layer_norm")
        window = [(*heard, None), (*silence, silence_bias)]
        x = net.op("Add", x, net.attend(normed, f"{layer}.encoder_attn", window))
        x = net.feed_forward(x, layer)
    logits = net.linear(net.norm(x, "decoder.layer_norm"), "decoder.embed_tokens")
    aligned = [
        net.op("Gather", net.attention[f"decoder.layers.{layer}.encoder_attn"], [head])
        for layer, head in alignment_heads(model)
    ]
    net.save(path, [logits, net.op("Concat", *aligned, axis=0), *outputs])


def alignment_heads(model: Any) -> list[tuple[int, int]]:
    """The heads that follow the audio. If a checkpoint lists none, its upper layers have to do."""
    layers = model.config.decoder_layers
    heads = range(model.config.decoder_attention_heads)
    listed = getattr(model.generation_config, "alignment_heads", None) or ()
    # A distilled model may inherit its teacher's list.
    if listed and all(layer < layers for layer, _ in listed):
        return list(listed)
    return [(layer, head) for layer in range(layers // 2, layers) for head in heads]


def convert(checkpoint: Path, target: Path) -> None:
    kind = json.loads((checkpoint / "config.json").read_text("utf-8")).get("model_type")
    if kind != "whisper":
        raise SystemExit(f"it is a {kind} model, not a Whisper model")
    model = WhisperForConditionalGeneration.from_pretrained(checkpoint)
    write_encoder(model, target / "encoder.onnx")
    write_decoder(model, target / "decoder.onnx")
    settings = {
        "bands": model.config.num_mel_bins,
        "multilingual": model.config.vocab_size > _ENGLISH_ONLY_VOCABULARY,
        "suppressed": list(model.generation_config.suppress_tokens or ()),
    }
    (target / "whisper.json").write_text(json.dumps(settings), "utf-8")
    shutil.copyfile(checkpoint / "tokenizer.json", target / "tokenizer.json")


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
