"""Fits a logistic model, and writes its weights into the package."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

WEIGHTS = Path(__file__).parents[2] / "engine" / "turns" / "weights.toml"
Cues = Mapping[str, float]


def fit(cues: Sequence[Cues], truths: Sequence[bool], counts: Sequence[float]) -> dict[str, float]:
    """Newton's method, with a small pull towards zero. Each example counts as often as it says."""
    x = np.array([list(each.values()) for each in cues])
    y, counted = np.array(truths), np.array(counts)
    weights = np.zeros(x.shape[1])
    for _ in range(30):
        chances = 1 / (1 + np.exp(-x @ weights))
        curvature = (x.T * (counted * chances * (1 - chances))) @ x + np.eye(len(weights))
        weights += np.linalg.solve(curvature, x.T @ (counted * (y - chances)) - weights)
    return dict(zip(cues[0], np.round(weights, 2).tolist(), strict=True))


def save(model: str, weights: Mapping[str, float]) -> None:
    table = f"[{model}]\n" + "".join(f"{name} = {value}\n" for name, value in weights.items())
    WEIGHTS.write_text(re.sub(rf"\[{model}\]\n(\w.*\n)*", table, WEIGHTS.read_text()))
