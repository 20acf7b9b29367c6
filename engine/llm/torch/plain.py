"""Runs any transformers chat model by its own code: one call at a time, on a growing cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from antiphon.engine.llm.embedded.runtime import ATTENTION_LAYERS, Piece
from antiphon.engine.llm.embedded.scores import Scores
from antiphon.engine.runtime.torch_models import Stepper


@dataclass
class _State:
    tokens: list[int] = field(default_factory=list)
    cache: Any = None
    """Holds all of `tokens`, or is None."""


class PlainRuntime:
    slots = 1
    can_speculate = False

    def __init__(self, model: Any, context: int) -> None:
        self.context = context
        config = model.config.get_text_config()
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

    def forward(self, pieces: Sequence[Piece]) -> list[list[Scores]]:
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
        return [[Scores.of(np.asarray(logits.cpu().numpy(), np.float32))]]
