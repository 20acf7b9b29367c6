"""Runs the reader on ONNX Runtime. One question takes a few milliseconds."""

from functools import partial
from pathlib import Path
from typing import Any

import anyio
import numpy as np

from antiphon.engine.backend import load_in_thread
from antiphon.engine.compute import Compute, Due
from antiphon.engine.forms.reader.encoding import Encoder
from antiphon.engine.forms.reader.questions import Query
from antiphon.engine.forms.reader.reading import Reading
from antiphon.engine.forms.reader.weights import converted_reader
from antiphon.engine.runtime.logits import softmax
from antiphon.engine.runtime.onnx_session import open_session


class OnnxReader:
    """It loads at the first question, unless `load` is called sooner."""

    def __init__(self, source: str, cache_dir: Path, compute: Compute) -> None:
        self._find = partial(converted_reader, source, cache_dir)
        self._compute = compute
        self._loading = anyio.Lock()
        self._loaded: tuple[Encoder, Any] | None = None

    async def load(self) -> tuple[Encoder, Any]:
        def load() -> tuple[Encoder, Any]:
            folder = self._find()
            session = open_session(folder / "model.onnx", self._compute.threads)
            return Encoder(folder / "tokenizer.json"), session

        async with self._loading:
            if self._loaded is None:
                loaded: tuple[Encoder, Any] = await load_in_thread(load)
                self._loaded = loaded
            return self._loaded

    async def read(self, query: Query, due: Due) -> Reading:
        encoder, session = self._loaded or await self.load()
        return await self._compute.run(partial(_read, encoder, session, query), due)


def _read(encoder: Encoder, session: Any, query: Query) -> Reading:
    ids, types, first, offsets = encoder.encode(query)
    if not offsets:
        return Reading()
    inputs = {"word": ids, "token_type": types, "position": range(len(ids))}
    answer, spans = session.run(None, {k: np.array([v], np.int64) for k, v in inputs.items()})
    _, yes, no = softmax(answer[0]).tolist()
    starts, ends = (softmax(scores).tolist() for scores in spans[0, first:-1].T)
    return Reading(yes, no, offsets, starts, ends)
