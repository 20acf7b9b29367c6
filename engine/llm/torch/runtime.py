"""Runs a chat model of a common family in fixed slots, and any other as transformers does."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from antiphon.engine.llm.embedded.runtime import Piece, Runtime
from antiphon.engine.llm.embedded.scores import SHORTLIST, Scores
from antiphon.engine.llm.torch.plain import PlainRuntime
from antiphon.engine.runtime.gpu import report_slots
from antiphon.engine.runtime.logits import Logits
from antiphon.engine.slots.cache import Past
from antiphon.engine.slots.runner import Result, Row, Runner
from antiphon.engine.slots.stack import Stack, is_supported

log = logging.getLogger(__name__)


def runtime_for(model: Any, context: int) -> Runtime:
    config = model.config.get_text_config()
    context = min(context, getattr(config, "max_position_embeddings", context))
    if is_supported(model.base_model):
        return SlotRuntime(model, context)
    log.warning(
        "this %s model runs one call at a time, without CUDA graphs; to serve many calls, put it "
        "behind --llm-url",
        config.model_type,
    )
    return PlainRuntime(model, context)


class SlotRuntime:
    can_speculate = False

    def __init__(self, model: Any, context: int, most_slots: int | None = None) -> None:
        # Granite scales its embeddings and its logits.
        embedding = partial(
            _embed, model.get_input_embeddings(), getattr(model.config, "embedding_multiplier", 1)
        )
        head = partial(_shortlist, model.lm_head, getattr(model.config, "logits_scaling", 1))
        stack = Stack(model.base_model)
        self.runner = Runner(stack, context, head, embedding, most_slots=most_slots)
        self.context, self.slots = context, self.runner.slots
        report_slots("the chat model", self.runner.slots, self.runner.graphs.failure)

    def new_state(self) -> Past:
        return Past()

    def copy(self, source: Past, target: Past, length: int) -> None:
        self.runner.copy(source, target, length)

    def forward(self, pieces: Sequence[Piece]) -> list[list[Scores]]:
        rows = [Row(piece.state, piece.start, piece.tokens) for piece in pieces]
        return [[_scores(result)] for result in self.runner.run(rows)]


def _embed(table: Any, multiplier: float, tokens: Tensor) -> Tensor:
    return table(tokens) * multiplier


def _shortlist(lm_head: Any, divisor: float, hidden: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest tokens and their logits, for the host. All the logits stay on the device."""
    logits = lm_head(hidden) / divisor
    best, tokens = logits.topk(min(SHORTLIST, logits.shape[1]), sorted=False)
    # A float32 holds any token's number exactly, so one copy brings both back.
    return torch.stack([tokens.float(), best.float()], dim=1), logits


def _scores(result: Result) -> Scores:
    tokens, logits = result.on_host[:, result.on_host[0].argsort()]

    def fetch_all() -> Logits:
        return np.asarray(result.on_device.float().cpu().numpy())

    return Scores(tokens.astype(np.intp), logits, fetch_all)
