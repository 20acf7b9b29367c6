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

    # The recurrent state grows deaf to a voice that says one word at a time, as in a number, and to
    # faint speech after long music. So it is reset in each pause, and now and then in a long quiet.
    # It is not reset more often, since a fresh state also takes more noises for speech.
    RESET_IN_A_PAUSE = frames_in(0.32)
    RESET_AFTER_FRAMES = 160

    def __init__(self, vad: SileroVad) -> None:
        self._session = vad.session
        self._state = np.zeros((2, 1, 128), np.float32)
        self._context = silence(_CONTEXT)
        self._quiet_frames = 0
        self._heard_voice = False

    def score(self, frames: Samples) -> list[float]:
        return [self._score_frame(frame) for frame in frames]

    def _score_frame(self, frame: Samples) -> float:
        window = np.concatenate([self._context, frame])[None]
        inputs = {"input": window, "state": self._state, "sr": np.array(INPUT_RATE, np.int64)}
        output, self._state = self._session.run(None, inputs)
        self._context = frame[-_CONTEXT:]
        probability = float(output[0, 0])
        self._quiet_frames = self._quiet_frames + 1 if probability < 0.1 else 0
        self._heard_voice |= probability >= 0.5
        quiet_enough = self.RESET_IN_A_PAUSE if self._heard_voice else self.RESET_AFTER_FRAMES
        if self._quiet_frames >= quiet_enough:
            self._state = np.zeros_like(self._state)
            self._quiet_frames = 0
            self._heard_voice = False
        return probability
