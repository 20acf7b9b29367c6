"""Qwen3-TTS's code2wav, fed a few frames at a time. Codes are shaped (1, codebooks, frames).

The decoder is causal: a convolution, eight layers of windowed attention, then more convolutions.
Each layer looks 71 frames back, so the whole reaches 580. Decoding a chunk together with one
window of earlier frames is therefore close, and only carrying the state over is exact.
"""

from typing import Any

import torch

_INPUT_REACH = 2
_OUTPUT_REACH = 10
"""How many frames the convolutions before and after the attention look back."""


class StatefulDecoder:
    """Owns the decoder's state for one clause, so that no frame is decoded twice."""

    def __init__(self, decoder: Any) -> None:
        self._decoder = decoder
        self._codes: Any = None
        self._attention: Any = None
        self._latent: Any = None

    def push(self, codes: Any, silent: int = 0) -> Any:
        """The samples of these frames, less the first `silent`, which are only context."""
        decoder = self._decoder
        count = codes.shape[-1]
        codes = _after(self._codes, codes)
        self._codes = codes[..., -_INPUT_REACH:]
        hidden = decoder.pre_conv(decoder.quantizer.decode(codes))[..., -count:]
        attended = decoder.pre_transformer(
            inputs_embeds=hidden.transpose(1, 2), past_key_values=self._attention, use_cache=True
        )
        self._attention = attended.past_key_values
        latent = _after(self._latent, attended.last_hidden_state.transpose(1, 2))
        self._latent = latent[..., -_OUTPUT_REACH:]
        signal = latent[..., -(count - silent + _OUTPUT_REACH) :]
        for block in (*(block for pair in decoder.upsample for block in pair), *decoder.decoder):
            signal = block(signal)
        return _last_frames(decoder, signal.clamp(-1, 1), count - silent)


class ContextDecoder:
    """Owns one clause's latest frames, which are decoded again as context."""

    def __init__(self, decoder: Any, context: int) -> None:
        self._decoder = decoder
        self._context = context
        self._codes: Any = None

    def push(self, codes: Any, silent: int = 0) -> Any:
        count = codes.shape[-1] - silent
        self._codes = _after(self._codes, codes)[..., -(count + self._context) :]
        return _last_frames(self._decoder, self._decoder(self._codes), count)


def _after(past: Any, frames: Any) -> Any:
    return frames if past is None else torch.cat([past, frames], dim=-1)


def _last_frames(decoder: Any, signal: Any, count: int) -> Any:
    return signal[0, 0, -count * int(decoder.total_upsample) :]
