"""Runs Parakeet's graphs. Their calls block."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from antiphon.engine.audio.pcm import Samples
from antiphon.engine.runtime.onnx_session import interruptible_run, open_session


class Encoder(Protocol):
    def __call__(self, mel: Samples) -> Samples:
        """From (frames, bands) to one row for every 80 ms."""


class OnnxEncoder:
    def __init__(self, folder: Path, threads: int) -> None:
        self._session = open_session(folder / "encoder.onnx", threads)

    def __call__(self, mel: Samples) -> Samples:
        with interruptible_run() as options:
            return np.asarray(self._session.run(None, {"mel": mel}, options)[0])


class Prediction(NamedTuple):
    output: Samples
    memory: Samples


class OnnxDecoder:
    """The predictor and the joiner. They are small and take many short steps, each of which needs
    the result of the one before, so they stay on the CPU even where the encoder is on a GPU."""

    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        self.durations: Sequence[int] = config["durations"]
        self._predictor = open_session(folder / "predictor.onnx", threads=1)
        self._joiner = open_session(folder / "joiner.onnx", threads=1)
        shape = 2 * config["num_decoder_layers"], config["decoder_hidden_size"]
        self._no_memory = np.zeros(shape, np.float32)

    def predict(self, token: int, before: Prediction | None) -> Prediction:
        memory = before.memory if before else self._no_memory
        inputs = {"token": np.array([token], np.int64), "memory": memory}
        return Prediction(*self._predictor.run(None, inputs))

    def join(self, frame: Samples, prediction: Prediction) -> Samples:
        inputs = {"frame": frame[None], "prediction": prediction.output}
        return np.asarray(self._joiner.run(None, inputs)[0][0])
