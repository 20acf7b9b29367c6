"""Qwen3-ASR's two halves on torch. Each serves several clips in one pass."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from antiphon.engine.slots.runner import Result, Row, Runner
from antiphon.engine.slots.stack import Stack

CONTEXT = 2048
"""Positions for 30 s of audio, the context in words, and the transcript."""
_GPU_FRAMES, _CPU_FRAMES = 12_000, 1200
"""The most mel frames, of 10 ms, in one pass of the encoder."""


class Clip(NamedTuple):
    tokens: Tensor
    """The prompt, with a placeholder for each embedding of the audio."""
    features: Tensor
    """(frames, mel bins)"""
    mask: Tensor
    """Says which of the frames are not padding."""


class Encoder:
    """A `BatchModel` that turns each clip into the embeddings of its prompt."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._most_frames = _CPU_FRAMES if model.device.type == "cpu" else _GPU_FRAMES

    def fits(self, clips: Sequence[Clip]) -> bool:
        return len(clips) * max(map(self.size, clips)) <= self._most_frames

    def size(self, clip: Clip) -> int:
        return len(clip.mask)

    def run(self, clips: Sequence[Clip]) -> Sequence[Tensor]:
        model = self._model
        with torch.inference_mode():
            features = pad_sequence([clip.features for clip in clips], batch_first=True)
            features = features.transpose(1, 2).contiguous().to(model.device, model.dtype)
            mask = pad_sequence([clip.mask for clip in clips], batch_first=True).to(model.device)
            # The encoder leaves the padding out, and lays the clips end to end.
            heard = model.get_audio_features(features, mask).pooler_output
            tokens = torch.cat([clip.tokens for clip in clips]).to(model.device)
            is_audio = (tokens == model.config.audio_token_id)[:, None]
            prompts = model.get_input_embeddings()(tokens).masked_scatter(is_audio, heard)
        return list(prompts.split([len(clip.tokens) for clip in clips]))


class Decoder:
    """A `BatchModel` that gives each row's likeliest token.

    A result has that token and its log probability on the host, and its embedding on the device.
    """

    def __init__(self, model: Any, most_slots: int | None = None) -> None:
        self._model = model
        stack = Stack(model.model.language_model)
        self.runner = Runner(stack, CONTEXT, self._likeliest, most_slots=most_slots)

    def fits(self, rows: Sequence[Row]) -> bool:
        return len(rows) <= self.runner.slots and sum(map(self.size, rows)) <= self.runner.piece

    def size(self, row: Row) -> int:
        return len(row.inputs)

    def run(self, rows: Sequence[Row]) -> Sequence[Result]:
        return self.runner.run(rows)

    def _likeliest(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        scores, tokens = self._model.lm_head(hidden).float().log_softmax(-1).max(-1)
        embeddings = self._model.get_input_embeddings()(tokens[:, None])
        return torch.stack([tokens.float(), scores], dim=1), embeddings
