"""The default model's adapter: a low-rank change to its weights, made by `training/train.py`.

It teaches the model to speak briefly, keep to its role and call tools. It fits only the weights
that it was trained on, so those are recognised by their contents and not by their name.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import safe_open

PATH = Path(__file__).with_name("adapter.safetensors")
MERGED_MARK = "adapter-merged"
"""A converted model that holds the adapter has a file of this name beside it."""
_STRENGTH = 0.85
"""At full strength, the model says that it lacks some facts that its instructions give."""
_TELLING_WEIGHT = "model.layers.0.self_attn.k_proj.weight"


def version() -> str:
    return hashlib.sha256(PATH.read_bytes() + str(_STRENGTH).encode()).hexdigest()[:8]


def fingerprint(checkpoint: Path) -> str:
    """Hashes one weight, which differs even between a model and its fine-tunes. Imports torch."""
    for path in checkpoint.glob("model*.safetensors"):
        with safe_open(path, "pt") as file:
            if _TELLING_WEIGHT in set(file.keys()):
                weight = file.get_tensor(_TELLING_WEIGHT).float().numpy()
                return hashlib.sha256(weight.tobytes()).hexdigest()
    return ""


def fits(checkpoint: Path) -> bool:
    with safe_open(PATH, "pt") as file:
        return bool(file.metadata()["base"] == fingerprint(checkpoint))


def merge(weights: Mapping[str, Any]) -> None:
    """Adds the adapter to a state dict's tensors, in place."""
    with safe_open(PATH, "pt") as file:
        for layer in {name.rpartition(".")[0] for name in set(file.keys())}:
            up = file.get_tensor(f"{layer}.up").float()
            down = file.get_tensor(f"{layer}.down").float()
            weight = weights[f"{layer}.weight"]
            weight += (_STRENGTH * up @ down).to(weight.device)
