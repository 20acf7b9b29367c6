"""Loads Moshi or PersonaPlex from a folder into the classes of Kyutai's package."""

import json
from pathlib import Path
from typing import Any

import sentencepiece
import torch
from moshi.models import LMModel, loaders
from safetensors.torch import load_file

from .host import Refused

CODEBOOKS = 8
"""For each side of the call."""


class Checkpoint:
    """The folder's files, and the settings in its config.json, which may be absent."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        file = folder / "config.json"
        self._config = json.loads(file.read_text("utf-8")) if file.is_file() else {}
        if self._config.get("model_type", "moshi") not in ("moshi", "personaplex"):
            raise Refused(f"it is a {self._config['model_type']} model, not Moshi or PersonaPlex")
        self.sampling: dict[str, Any] = self._config.get("lm_gen_config", {})

    def tokenizer(self) -> Any:
        file = self._file("tokenizer_name", loaders.TEXT_TOKENIZER_NAME)
        return sentencepiece.SentencePieceProcessor(str(file))

    def mimi(self, device: str) -> Any:
        config = None
        if "mimi_config_name" in self._config:
            config = json.loads(self._file("mimi_config_name", "").read_text("utf-8"))
        file = self._file("mimi_name", loaders.MIMI_NAME)
        return loaders.get_mimi(file, config, device=device, num_codebooks=CODEBOOKS)

    def language_model(self, device: str, dtype: Any) -> Any:
        """With eight depth steps, whatever the checkpoint has.

        PersonaPlex has sixteen, since it also learned to predict the caller's codes. Kyutai's
        generator takes every depth step for the model's own speech, so it would expect no codes
        from the caller, and ignore them without a word. Later steps never feed earlier ones, so
        leaving out the second eight changes nothing that the model says.
        """
        sizes = {name: self._config.get(name, value) for name, value in loaders._lm_kwargs.items()}
        model = LMModel(device="meta", dtype=dtype, **sizes | {"dep_q": CODEBOOKS})
        weights = load_file(self._file("moshi_name", loaders.MOSHI_NAME))
        for name, weight in weights.items():
            # Older checkpoints keep the attention weights of all the steps in one matrix.
            if name.startswith("depformer.") and name.endswith(
                ("in_proj_weight", "in_proj.weight")
            ):
                weights[name] = weight[: CODEBOOKS * 3 * sizes["depformer_dim"]]
            elif name.startswith("depformer.") and name.endswith("out_proj.weight"):
                weights[name] = weight[: CODEBOOKS * sizes["depformer_dim"]]
        if missing := model.load_state_dict(weights, strict=False, assign=True).missing_keys:
            raise Refused(f"it lacks {len(missing)} of its weights, such as {missing[0]}")
        return model.to(device=torch.device(device), dtype=dtype).eval()

    def _file(self, key: str, default: str) -> Path:
        file = self.folder / str(self._config.get(key, default))
        if not file.is_file():
            raise Refused(f"{self.folder} has no {file.name}")
        return file
