"""Parakeet's encoder on torch, for a GPU."""

from pathlib import Path

import numpy as np
import torch
from transformers import ParakeetForTDT

from antiphon.engine.audio.pcm import Samples
from antiphon.engine.runtime.torch_models import load_model


class TorchEncoder:
    def __init__(self, checkpoint: Path, device: str, threads: int) -> None:
        self._model = load_model(ParakeetForTDT, checkpoint, device, threads)

    def __call__(self, mel: Samples) -> Samples:
        with torch.inference_mode():
            features = torch.tensor(mel[None]).to(self._model.device, self._model.dtype)
            frames = self._model.get_audio_features(features).pooler_output[0]
            return np.asarray(frames.float().cpu().numpy())
