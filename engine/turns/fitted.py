"""The logistic models whose weights `training/turns` has fitted to recordings and transcripts."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files

Weights = Mapping[str, float]

_TABLES = tomllib.loads(files(__package__).joinpath("weights.toml").read_text("utf-8"))
END_OF_TURN: Weights = _TABLES["end_of_turn"]
SPEECH: Weights = _TABLES["speech"]


def log_odds(weights: Weights, cues: Mapping[str, float]) -> float:
    return sum(weights[name] * value for name, value in cues.items())
