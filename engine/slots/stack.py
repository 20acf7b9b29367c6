"""The layers of a decoder of Llama's kind, in as few operators as plain torch allows.

Even in a graph, each operator costs a GPU some microseconds. transformers spends over twice as
many on a layer, so this takes only the weights from it.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu

_FAMILIES = {"llama", "mistral", "qwen2", "qwen3", "smollm3", "granite", "granitemoehybrid"}


def is_supported(model: Any) -> bool:
    """Whether `Stack` computes what this transformers model does."""
    config = model.config
    if config.model_type not in _FAMILIES or getattr(config, "quantization_config", None):
        return False
    # These two kinds of rotary embedding change with the length of the sequence.
    if getattr(model.rotary_emb, "rope_type", None) in (None, "dynamic", "longrope"):
        return False
    dense = not getattr(config, "num_local_experts", 0) and config.hidden_act == "silu"
    return dense and all(layer.self_attn is not None for layer in model.layers)


class Stack:
    """Turns embeddings into hidden states. `model` has `layers`, `norm` and `rotary_emb`."""

    def __init__(self, model: Any) -> None:
        self._layers = [_Layer(layer, model.config) for layer in model.layers]
        self._norm = _Norm(model.norm)
        self.device: torch.device = model.norm.weight.device
        self.dtype: torch.dtype = model.norm.weight.dtype
        self.width: int = len(model.norm.weight)
        # The first half is negated, which gives each sine the sign that the rotation needs.
        frequencies = model.rotary_emb.inv_freq.float().to(self.device)
        self._frequencies = torch.cat([-frequencies, frequencies])
        self._rotary_scale = float(model.rotary_emb.attention_scaling)
        self._windows = list({layer.window for layer in self._layers})

    def cache_shape(self, slots: int, positions: int) -> tuple[int, ...]:
        """Layers, slots, positions, keys and values, heads, and the size of a head."""
        first = self._layers[0]
        return len(self._layers), slots, positions, 2, first.kv_heads, first.head_size

    def __call__(
        self, hidden: Tensor, cache: Tensor, slots: Tensor, positions: Tensor, span: int
    ) -> Tensor:
        """`hidden` is (rows, tokens, width), `slots` is (rows) and `positions` is (rows, tokens).

        Each token's keys and values are written to its row's slot of `cache`, at its position.
        Attention reads the first `span` positions of that slot.
        """
        angles = positions[:, :, None, None] * self._frequencies
        cos = (angles.cos() * self._rotary_scale).to(self.dtype)
        sin = (angles.sin() * self._rotary_scale).to(self.dtype)
        masks = {window: self._mask(positions, span, window) for window in self._windows}
        places = slots[:, None], positions
        for layer, past in zip(self._layers, cache.unbind(), strict=True):
            queries, keys, values = layer.project(hidden, cos, sin)
            past[places] = torch.stack([keys, values], dim=2)
            hidden = layer.attend(hidden, queries, past[slots, :span], masks[layer.window])
            hidden = layer.feed_forward(hidden)
        return self._norm(hidden)

    def _mask(self, positions: Tensor, span: int, window: int | None) -> Tensor:
        """Zero where a token may look, and minus infinity elsewhere."""
        distance = positions[:, None, :, None] - torch.arange(span, device=self.device)
        unseen = distance < 0 if window is None else (distance < 0) | (distance >= window)
        mask = torch.zeros_like(distance, dtype=self.dtype).masked_fill(unseen, -torch.inf)
        return mask.repeat(1, 1, self._layers[0].group, 1)


class _Layer:
    def __init__(self, layer: Any, config: Any) -> None:
        attention = layer.self_attn
        self.head_size: int = attention.head_dim
        self.kv_heads: int = config.num_key_value_heads
        self._heads: int = config.num_attention_heads
        self.group = self._heads // self.kv_heads
        everywhere = config.sliding_window if config.model_type == "mistral" else None
        self.window: int | None = getattr(attention, "sliding_window", everywhere)
        self._rotates = bool(getattr(attention, "use_rope", True))
        self._scale = float(attention.scaling)
        self._attention_norm = _Norm(layer.input_layernorm)
        self._qkv = _Linear(attention.q_proj, attention.k_proj, attention.v_proj)
        self._out = _Linear(attention.o_proj)
        self._head_weights = None
        if hasattr(getattr(attention, "q_norm", None), "weight"):
            self._head_epsilon = attention.q_norm.variance_epsilon
            for_queries = attention.q_norm.weight.data.expand(self._heads, -1)
            for_keys = attention.k_norm.weight.data.expand(self.kv_heads, -1)
            self._head_weights = torch.cat([for_queries, for_keys])

        self._mlp_norm = _Norm(layer.post_attention_layernorm)
        if hasattr(layer, "shared_mlp"):
            self._gate_up = _Linear(layer.shared_mlp.input_linear)
            self._down = _Linear(layer.shared_mlp.output_linear)
        else:
            self._gate_up = _Linear(layer.mlp.gate_proj, layer.mlp.up_proj)
            self._down = _Linear(layer.mlp.down_proj)
        self._attention_gain = _gain(layer, "self_attn_layer_scale")
        self._mlp_gain = _gain(layer, "mlp_layer_scale")

    def project(self, hidden: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, each as (rows, tokens, heads, size)."""
        heads = self._qkv(self._attention_norm(hidden)).unflatten(-1, (-1, self.head_size))
        # Queries and keys are treated alike, so they go through each operator together.
        both, values = heads.split([self._heads + self.kv_heads, self.kv_heads], dim=2)
        if self._head_weights is not None:
            both = rms_norm(both, (self.head_size,), eps=self._head_epsilon) * self._head_weights
        if self._rotates:
            both = torch.addcmul(both * cos, both.roll(self.head_size // 2, -1), sin)
        queries, keys = both.split([self._heads, self.kv_heads], dim=2)
        return queries, keys, values

    def attend(self, hidden: Tensor, queries: Tensor, past: Tensor, mask: Tensor) -> Tensor:
        rows, tokens = queries.shape[:2]
        keys, values = past.permute(2, 0, 3, 1, 4).unbind()
        # The query heads that share a key head are laid out as further tokens of that head. With a
        # mask, torch's fast kernels would otherwise need the keys repeated for each of them.
        queries = queries.permute(0, 2, 1, 3).reshape(rows, self.kv_heads, -1, self.head_size)
        mixed = scaled_dot_product_attention(queries, keys, values, mask, scale=self._scale)
        mixed = mixed.unflatten(2, (-1, tokens)).permute(0, 3, 1, 2, 4).flatten(2)
        return _added(hidden, self._out(mixed), self._attention_gain)

    def feed_forward(self, hidden: Tensor) -> Tensor:
        gate, up = self._gate_up(self._mlp_norm(hidden)).chunk(2, dim=-1)
        return _added(hidden, self._down(silu(gate) * up), self._mlp_gain)


class _Linear:
    """Several linear layers of the same input, as one matrix product."""

    def __init__(self, *parts: Any) -> None:
        self._weight = _joined([part.weight for part in parts])
        self._bias = None if parts[0].bias is None else _joined([part.bias for part in parts])

    def __call__(self, hidden: Tensor) -> Tensor:
        return linear(hidden, self._weight, self._bias)


class _Norm:
    def __init__(self, norm: Any) -> None:
        self._weight, self._epsilon = norm.weight.data, norm.variance_epsilon

    def __call__(self, hidden: Tensor) -> Tensor:
        return rms_norm(hidden, self._weight.shape, self._weight, self._epsilon)


def _joined(parameters: list[Any]) -> Tensor:
    """The parameters end to end. They become views of the result, so no weight is held twice."""
    if len(parameters) == 1:
        return parameters[0].data
    whole = torch.cat([each.data for each in parameters])
    for each, part in zip(parameters, whole.split(list(map(len, parameters))), strict=True):
        each.data = part
    return whole


def _gain(layer: Any, scale_name: str) -> Tensor | float:
    """What a block's output is multiplied by: a vector in code2wav, and a number in Granite."""
    if hasattr(layer, scale_name):
        return getattr(layer, scale_name).scale.data
    return float(getattr(layer, "residual_multiplier", 1))


def _added(hidden: Tensor, change: Tensor, gain: Tensor | float) -> Tensor:
    if isinstance(gain, float):
        return torch.add(hidden, change, alpha=gain)
    return torch.addcmul(hidden, change, gain)
