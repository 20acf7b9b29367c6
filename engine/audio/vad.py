"""Voice activity: the chance that each 32 ms frame holds speech."""

from dataclasses import dataclass, field
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, Protocol

import anyio
import numpy as np

from antiphon.engine.audio.pcm import INPUT_RATE, Samples, silence
from antiphon.engine.runtime.onnx_session import open_session

FRAME = 512
FRAME_S = FRAME / INPUT_RATE
_CONTEXT = 64
_RATE = np.array(INPUT_RATE, np.int64)


def frames_in(seconds: float) -> int:
    return round(seconds / FRAME_S)


class VadStream(Protocol):
    def score(self, frames: Samples) -> list[float]:
        """One probability for each row of `frames`, whose shape is (count, FRAME). Blocks."""


class Vad(Protocol):
    def open(self) -> VadStream: ...

    async def score(self, stream: Any, frames: Samples) -> list[float]:
        """As `stream.score`, for a few frames on the event loop. Calls may share the work."""


@dataclass(eq=False)
class _Request:
    stream: "_SileroStream"
    frames: Samples
    scores: list[float] = field(default_factory=list)


class SileroVad:
    """Owns the model, which all calls share. Each call opens a stream of its own."""

    def __init__(self) -> None:
        # Found by path because importing the package would load torch.
        path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_op15.onnx")
        self.session = open_session(Path(str(path)), threads=1)
        self._waiting: list[_Request] = []

    def open(self) -> VadStream:
        return _SileroStream(self)

    async def score(self, stream: "_SileroStream", frames: Samples) -> list[float]:
        """Calls that ask in the same turn of the event loop share a batch, so none waits for one.

        The busier the server, the larger the batches, in which a frame costs under half as much.
        """
        request = _Request(stream, frames)
        self._waiting.append(request)
        await anyio.lowlevel.cancel_shielded_checkpoint()
        if request in self._waiting:
            batch, self._waiting = self._waiting, []
            self.run(batch)
        return request.scores

    def run(self, requests: list[_Request]) -> None:
        """Each pass takes the next frame of every request that has one left."""
        while requests := [each for each in requests if len(each.scores) < len(each.frames)]:
            windows = [each.stream.window(each.frames[len(each.scores)]) for each in requests]
            states = np.concatenate([each.stream.state for each in requests], axis=1)
            inputs = {"input": np.array(windows), "state": states, "sr": _RATE}
            output, states = self.session.run(None, inputs)
            for row, each in enumerate(requests):
                each.scores.append(float(output[row, 0]))
                each.stream.advance(each.scores[-1], states[:, row : row + 1])


class _SileroStream:
    """Owns the model's recurrent state for one call."""

    # The recurrent state grows deaf to a voice that says one word at a time, as in a number, and to
    # faint speech after long music. So it is reset in each pause, and now and then in a long quiet.
    # It is not reset more often, since a fresh state also takes more noises for speech.
    RESET_IN_A_PAUSE = frames_in(0.32)
    RESET_AFTER_FRAMES = 160

    def __init__(self, vad: SileroVad) -> None:
        self.state: Samples = np.zeros((2, 1, 128), np.float32)
        self._vad = vad
        self._context = silence(_CONTEXT)
        self._quiet_frames = 0
        self._heard_voice = False

    def score(self, frames: Samples) -> list[float]:
        request = _Request(self, frames)
        self._vad.run([request])
        return request.scores

    def window(self, frame: Samples) -> Samples:
        """The model's input for the next frame, which begins with the end of the last."""
        window = np.concatenate([self._context, frame])
        self._context = frame[-_CONTEXT:]
        return window

    def advance(self, probability: float, state: Samples) -> None:
        self.state = state
        self._quiet_frames = self._quiet_frames + 1 if probability < 0.1 else 0
        self._heard_voice |= probability >= 0.5
        quiet_enough = self.RESET_IN_A_PAUSE if self._heard_voice else self.RESET_AFTER_FRAMES
        if self._quiet_frames >= quiet_enough:
            self.state = np.zeros_like(state)
            self._quiet_frames = 0
            self._heard_voice = False
