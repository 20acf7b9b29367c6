"""Qwen3-TTS's code2wav, which turns a few frames of each of several clauses into sound at once.

The decoder is causal: a convolution, eight layers of windowed attention, then more convolutions.
Each layer looks 71 frames back, so the whole reaches 580. Decoding a chunk together with one
window of earlier frames is therefore close, and only carrying the state over is exact.

Since nothing looks ahead, chunks of different lengths can be padded at their ends and batched.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from antiphon.engine.slots import graphs
from antiphon.engine.slots.cache import Past
from antiphon.engine.slots.runner import Row, Runner
from antiphon.engine.slots.shapes import batches, padded, sizes
from antiphon.engine.slots.stack import Stack

from .qwen3_talker import CONTEXT

_INPUT_REACH = 2
_OUTPUT_REACH = 10
"""How many frames the convolutions before and after the attention look back."""
_GPU_FRAMES, _CPU_FRAMES = 160, 20
"""The most frames in one batch of the last convolutions, which are nearly all of the work."""
_WIDTHS = (5, 10, 20, 40)
"""The lengths that have graphs. A steady chunk is 25 frames, after `_OUTPUT_REACH` earlier ones."""

Frame = list[int]


@dataclass
class Clause:
    """What the decoder remembers of one clause."""

    context: int | None = None
    """With a number, only that many frames are remembered, and they are decoded again."""
    frames: list[Frame] = field(default_factory=list)
    past: Past = field(default_factory=Past)
    latent: Tensor | None = None


class Chunk(NamedTuple):
    clause: Clause
    frames: list[Frame]
    silent: int = 0
    """So many of the first frames are only context, and give no samples."""


class Code2Wav:
    def __init__(self, decoder: Any, most_slots: int | None = None) -> None:
        self.frame_samples = int(decoder.total_upsample)
        self._decoder = decoder
        stack = Stack(decoder.pre_transformer)
        self._device = stack.device
        self.runner = Runner(stack, CONTEXT, most_slots=most_slots)
        self.graphs = graphs.Graphs(self._upsample, stack.device)
        self._row_counts = sizes(1, self.runner.slots)
        if graphs.can_capture(stack.device):
            with torch.inference_mode():
                self.graphs.capture(
                    [torch.zeros(count, width, decoder.config.latent_dim, dtype=stack.dtype)]
                    for width in reversed(_WIDTHS)
                    for count in reversed(self._row_counts)
                    if count * width <= _GPU_FRAMES
                )

    def decode(self, chunks: Sequence[Chunk]) -> list[Any]:
        """The float32 samples of each chunk. No two may be of the same clause."""
        counts = [len(chunk.frames) - chunk.silent for chunk in chunks]
        with torch.inference_mode():
            latents = []
            for chunk, count, latent in zip(chunks, counts, self._attend(chunks), strict=True):
                clause = chunk.clause
                if clause.context is None:
                    if clause.latent is not None:
                        latent = torch.cat([clause.latent, latent])
                    clause.latent = latent[-_OUTPUT_REACH:]
                latents.append(latent[-(count + _OUTPUT_REACH) :])
            sounds = self._sounds(latents)
        pairs = zip(sounds, counts, strict=True)
        return [sound[-count * self.frame_samples :] for sound, count in pairs]

    def _attend(self, chunks: Sequence[Chunk]) -> Sequence[Tensor]:
        """Each chunk's frames after the attention, as (frames, width)."""
        codes, news = [], []
        for clause, frames, silent in chunks:
            known = len(clause.frames)
            clause.frames += frames
            if clause.context is None:
                codes.append(clause.frames[-(len(frames) + _INPUT_REACH) :])
                news.append((known, len(frames)))
            else:
                codes.append(clause.frames[-(len(frames) - silent + clause.context) :])
                news.append((0, len(codes[-1])))
        decoder, transformer = self._decoder, self._decoder.pre_transformer
        batch = pad_sequence(list(map(torch.tensor, codes)), batch_first=True).to(self._device)
        hidden = decoder.pre_conv(decoder.quantizer.decode(batch.transpose(1, 2)))
        hidden = transformer.input_proj(hidden.transpose(1, 2))
        rows = [
            Row(chunk.clause.past, start, row[len(given) - count : len(given)])
            for chunk, given, (start, count), row in zip(chunks, codes, news, hidden, strict=True)
        ]
        attended = torch.cat([result.on_device for result in self.runner.run(rows)])
        return list(transformer.output_proj(attended).split([count for _, count in news]))

    def _sounds(self, latents: Sequence[Tensor]) -> list[Any]:
        widths, row_counts = (_WIDTHS, self._row_counts) if self.graphs else ((), [])
        most_frames = _CPU_FRAMES if self._device.type == "cpu" else _GPU_FRAMES
        lengths = [padded(len(latent), widths) for latent in latents]
        sounds = {}
        for batch in batches(lengths, most_frames, self.runner.slots):
            shape = padded(len(batch), row_counts), lengths[batch[0]], latents[0].shape[1]
            signal = latents[0].new_zeros(shape)
            for row, at in enumerate(batch):
                signal[row, : len(latents[at])] = latents[at]
            (samples,) = self.graphs(signal)
            for at, sound in zip(batch, samples.cpu().numpy(), strict=False):
                sounds[at] = sound[: len(latents[at]) * self.frame_samples]
        return [sounds[at] for at in range(len(latents))]

    def _upsample(self, latent: Tensor) -> list[Tensor]:
        decoder, signal = self._decoder, latent.transpose(1, 2)
        for block in (*(block for pair in decoder.upsample for block in pair), *decoder.decoder):
            signal = block(signal)
        return [signal[:, 0].clamp(-1, 1).float()]
