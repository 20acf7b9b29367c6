"""Smart Turn v3, an audio model of whether a turn is complete, which the user supplies."""

from pathlib import Path

import numpy as np

from antiphon.engine.audio.mel import log_mel
from antiphon.engine.audio.pcm import INPUT_RATE, Samples, silence
from antiphon.engine.errors import SetupError
from antiphon.engine.runtime import hub
from antiphon.engine.runtime.onnx_session import open_session

_WINDOW_S = 8


def find_model(source: Path) -> Path:
    """The ONNX file itself, or the newest one for a CPU in a folder or a hub repository."""
    if source.suffix == ".onnx" or source.expanduser().is_file():
        return source
    files = hub.fetch(source.as_posix(), ["*.onnx"]).rglob("*.onnx")
    if found := max(files, key=lambda file: ("gpu" not in file.name, file.name), default=None):
        return found
    raise SetupError(f"--smart-turn: {source} holds no ONNX file")


class SmartTurn:
    """Runs the model on an utterance's last 8 s. One instance serves all calls."""

    def __init__(self, path: Path, threads: int) -> None:
        try:
            self._session = open_session(path.expanduser(), threads)
            self.probability(silence(INPUT_RATE))
        except Exception as error:
            raise SetupError(f"{path} is not a Smart Turn v3 ONNX file: {error}") from error

    def probability(self, audio: Samples) -> float:
        window = np.concatenate([silence(_WINDOW_S * INPUT_RATE), audio])[-_WINDOW_S * INPUT_RATE :]
        window = (window - window.mean()) / np.sqrt(window.var() + 1e-7)
        features = log_mel(window, _WINDOW_S)[None]
        return float(self._session.run(None, {"input_features": features})[0].item())
