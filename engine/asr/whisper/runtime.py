"""Runs Whisper's two graphs, at a cost that follows the audio's length.

Whisper was trained on 30 s windows, and encoding one takes most of its time. Given a shorter
window it fails to notice the end and repeats itself. So only the audio and a short margin are
encoded, and the rest of the window is filled with the encoding of silence, computed once.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from antiphon.engine.audio.mel import log_mel
from antiphon.engine.audio.pcm import INPUT_RATE, Samples
from antiphon.engine.runtime.onnx_session import interruptible_run, open_session

_WINDOW_S = 30
_FRAMES_PER_S = 50
_MARGIN_S = 1
_SHORTEST_WINDOW_S = 5
_SILENCE_STRIDE = 7
"""Each token would spend much of its time on the silence, so one frame stands for this many."""

Memory = list[Samples]
"""Each layer's keys, (heads, size, time), and then its values, (heads, time, size)."""


class WhisperRuntime:
    """Shared weights. Its calls block."""

    def __init__(self, folder: Path, bands: int, threads: int) -> None:
        self._bands = bands
        self._encoder = open_session(folder / "encoder.onnx", threads)
        self._decoder = open_session(folder / "decoder.onnx", threads)
        # Silence as Whisper met it in training: zeros, after some sound that sets the level.
        hiss = np.random.default_rng(0).normal(0, 0.02, INPUT_RATE // 2).astype(np.float32)
        kept = slice(_SHORTEST_WINDOW_S * _FRAMES_PER_S, None, _SILENCE_STRIDE)
        self._silence = _named("silence", _during(self._encode(hiss, _WINDOW_S), kept))
        self._silent_frames = np.arange(_WINDOW_S * _FRAMES_PER_S)[kept]

    def listen(self, audio: Samples) -> "Decoder":
        seconds = math.ceil(len(audio) / INPUT_RATE + _MARGIN_S)
        seconds = min(max(seconds, _SHORTEST_WINDOW_S), _WINDOW_S)
        heard = self._encode(audio, seconds)
        after = self._silent_frames >= seconds * _FRAMES_PER_S
        bias = np.where(after, math.log(_SILENCE_STRIDE), -np.inf).astype(np.float32)
        window = {**_named("heard", heard), **self._silence, "silence_bias": bias}
        return Decoder(self._decoder, window, _during(heard, slice(0)))

    def _encode(self, audio: Samples, seconds: int) -> Memory:
        mel = log_mel(audio, seconds, self._bands)[None]
        with interruptible_run() as options:
            return list(self._encoder.run(None, {"mel": mel}, options))


class Decoder:
    """The decoder's state for one window of audio."""

    def __init__(self, session: Any, window: dict[str, Samples], past: Memory) -> None:
        self._session = session
        self._window = window
        self._past = past
        self.attention = np.zeros((0, 0, 0), np.float32)
        """Where the tokens of the last `forward` looked in the audio: (heads, tokens, frames)."""

    def forward(self, start: int, tokens: Sequence[int]) -> Samples:
        """Forgets everything from position `start` on, and gives the logits after each token."""
        positions = np.arange(start, start + len(tokens), dtype=np.int64)
        visible = np.arange(start + len(tokens)) <= positions[:, None]
        inputs = {
            "tokens": np.array(tokens, np.int64),
            "positions": positions,
            "causal": np.where(visible, 0, -np.inf).astype(np.float32),
            **_named("past", _during(self._past, slice(start))),
        }
        logits, self.attention, *self._past = self._session.run(None, inputs | self._window)
        return np.asarray(logits, np.float32)


def _during(memory: Memory, times: slice) -> Memory:
    parts = (each[:, times] if i % 2 else each[..., times] for i, each in enumerate(memory))
    return [np.ascontiguousarray(part) for part in parts]


def _named(kind: str, memory: Memory) -> dict[str, Samples]:
    return {f"{kind}.{index}": array for index, array in enumerate(memory)}
