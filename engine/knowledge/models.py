"""The two small models of a search. Everything here blocks.

The embedder turns each text into a vector once, so it can compare a question with every passage.
The ranker reads a question and one passage together. It judges better, and is too slow for more
than a few.
"""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from antiphon.engine.errors import SetupError
from antiphon.engine.forms.reader.weights import BASE_FILES
from antiphon.engine.runtime import hub
from antiphon.engine.runtime.onnx_session import open_session
from antiphon.engine.settings import EngineSettings

_EMBEDDER_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
_MOST_TOKENS = 128
_MOST_CHARACTERS = 2000


class SearchModels:
    def __init__(self, settings: EngineSettings, threads: int) -> None:
        folder = _cached_embedder(settings.embedder, settings.cache_dir)
        self._embedder_tokens = _tokenizer(folder / "tokenizer.json")
        self._embedder = open_session(folder / "model_quantized.onnx", threads)
        folder = _converted_ranker(settings.reader, settings.cache_dir)
        self._ranker_tokens = _tokenizer(folder / "tokenizer.json")
        self._ranker = open_session(folder / "model.onnx", threads)

    def embed(self, text: str) -> NDArray[np.float32]:
        """Of length 1, so that the product of two vectors is their cosine."""
        tokens = self._embedder_tokens.encode(_readable(text))
        states = _run(
            self._embedder,
            input_ids=tokens.ids,
            attention_mask=tokens.attention_mask,
            token_type_ids=tokens.type_ids,
        )
        mean = states.mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean), np.float32)

    def rank(self, question: str, passage: str) -> float:
        """From about -11, for a passage that is beside the point, to 11."""
        tokens = self._ranker_tokens.encode(_readable(question), _readable(passage))
        places = range(len(tokens.ids))
        score = _run(self._ranker, word=tokens.ids, token_type=tokens.type_ids, position=places)
        return float(score[0])


def _cached_embedder(source: str, cache_dir: Path) -> Path:
    """It needs no converting, but a copy in the cache lets later starts leave the hub alone."""

    def copy(target: Path) -> None:
        folder = hub.fetch(source, _EMBEDDER_FILES)
        files = [folder / name for name in _EMBEDDER_FILES]
        if not all(file.is_file() for file in files):
            raise SetupError(f"--embedder must have the files {' and '.join(_EMBEDDER_FILES)}")
        for file in files:
            shutil.copyfile(file, target / file.name)

    return hub.converted(cache_dir, "embedder-1", source, copy)


def _converted_ranker(source: str, cache_dir: Path) -> Path:
    """It is the reader's base, without the reader's adapter."""

    def convert(target: Path) -> None:
        checkpoint = hub.fetch(source, BASE_FILES)
        hub.run_converter(source, "antiphon.engine.knowledge.convert", checkpoint, target)

    return hub.converted(cache_dir, "ranker-1", source, convert)


def _tokenizer(path: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    return tokenizer


def _readable(text: str) -> str:
    return text[:_MOST_CHARACTERS].encode(errors="replace").decode()


def _run(session: Any, **given: Any) -> Any:
    inputs = {each.name: np.array([given[each.name]], np.int64) for each in session.get_inputs()}
    return session.run(None, inputs)[0][0]
