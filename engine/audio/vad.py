"""Voice activity: the chance that each 32 ms frame holds speech."""

from importlib.metadata import distribution
from pathlib import Path
from typing import Protocol

import numpy as np

from antiphon.engine.audio.pcm import INPUT_RATE, Samples, silence
from antiphon.engine.runtime.onnx_session import open_session

FRAME = 512
FRAME_S = FRAME / INPUT_RATE
_CONTEXT = 64


def frames_in(seconds: float) -> int:
    return round(seconds / FRAME_S)


class VadStream(Protocol):
    def score(self, frames: Samples) -> list[float]:
        """One probability for each row of `frames`, whose shape is (count, FRAME). Blocks."""


class Vad(Protocol):
    def open(self) -> VadStream: ...


class SileroVad:
    """Owns the model, which all calls share. Each call opens a stream of its own."""

    def __init__(self) -> None:
        # Found by path because importing the package would load torch.
        path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_op15.onnx")
        self.session = open_session(Path(str(path)), threads=1)

    def open(self) -> VadStream:
        return _SileroStream(self)


class _SileroStream:
    """Owns the model's recurrent state for one call."""

    # After long music the recurrent state misses faint speech, so it is reset in quiet stretches.
    RESET_AFTER_FRAMES = 160

    def __init__(self, vad: SileroVad) -> None:
        self._session = vad.session
        self._state = np.zeros((2, 1, 128), np.float32)
        self._context = silence(_CONTEXT)
        self._quiet_frames = 0

    def score(self, frames: Samples) -> list[float]:
        return [self._score_frame(frame) for frame in frames]

    def _score_frame(self, frame: Samples) -> float:
        window = np.concatenate([self._context, frame])[None]
        inputs = {"input": window, "state": self._state, "sr": np.array(INPUT_RATE, np.int64)}
        output, self._state = self._session.run(None, inputs)
        self._context = frame[-_CONTEXT:]
        probability = float(output[0, 0])
        self._quiet_frames = self._quiet_frames + 1 if probability < 0.1 else 0
        if self._quiet_frames >= self.RESET_AFTER_FRAMES:
            self._state = np.zeros_like(self._state)
            self._quiet_frames = 0
        return probability
