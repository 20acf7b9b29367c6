"""Runs any transformers chat model on torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, DynamicCache

from antiphon.engine.llm.embedded import adapter
from antiphon.engine.llm.embedded.runtime import ATTENTION_LAYERS, Piece
from antiphon.engine.runtime.logits import Logits
from antiphon.engine.runtime.torch_models import Stepper, load_model


@dataclass
class _State:
    tokens: list[int] = field(default_factory=list)
    cache: Any = None
    """Holds all of `tokens`, or is None."""


class TorchRuntime:
    slots = 1
    can_speculate = False

    def __init__(self, folder: Path, device: str, threads: int, context: int) -> None:
        model = load_model(AutoModelForCausalLM, folder, device, threads)
        self.adapted = adapter.fits(folder)
        if self.adapted:
            adapter.merge(model.state_dict())
        config = model.config.get_text_config()
        self.context: int = min(context, getattr(config, "max_position_embeddings", context))
        self._stepper = Stepper(model)
        # A recurrent layer folds its past into one state, from which nothing can be taken back.
        layers = set(getattr(config, "layer_types", None) or ())
        self._rewinds = layers <= ATTENTION_LAYERS and not getattr(model, "_is_stateful", False)

    def new_state(self) -> _State:
        return _State()

    def copy(self, source: _State, target: _State, length: int) -> None:
        target.tokens, target.cache = source.tokens[:length], None
        if self._rewinds and source.cache is not None:
            target.cache = DynamicCache()
            with torch.inference_mode():
                for index, layer in enumerate(source.cache.layers):
                    keys, values = layer.keys[..., :length, :], layer.values[..., :length, :]
                    target.cache.update(keys, values, index)

    def forward(self, pieces: Sequence[Piece]) -> list[Logits]:
        state, start, tokens, _ = pieces[0]
        # The cache leaves the state during the pass, so a failure cannot leave it half written.
        cache, state.cache = state.cache, None
        surplus = len(state.tokens) - start
        state.tokens = [*state.tokens[:start], *tokens]
        if cache is None or (not self._rewinds and (surplus or len(tokens) > 1)):
            # A cache made without the config has no sliding window, so it can rewind to any token.
            cache, start = DynamicCache() if self._rewinds else None, 0
        elif surplus:
            cache.crop(-surplus)
        logits, state.cache = self._stepper.read(state.tokens[start:], cache)
        return [np.asarray(logits.cpu().numpy(), np.float32)[None]]
