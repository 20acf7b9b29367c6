"""Back ends for whole calls: the product's own on random weights, with words put in their mouths.

`--asr` is "tiny" or "real", and `--llm` is one of those or a model whose sizes to take.
"""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from antiphon.engine.asr.base import PostProcessor, Recognition
from antiphon.engine.asr.qwen3.recognizer import Qwen3Asr
from antiphon.engine.llm.embedded.model import EmbeddedModel
from antiphon.engine.llm.torch.runtime import runtime_for
from antiphon.engine.runtime.gpu import lanes_for
from antiphon.engine.slots.runner import GPU_PIECE
from antiphon.engine.tts.voice import Framing
from benchmarks.gpu.asr import first_tokens
from benchmarks.gpu.llm import CONTEXT
from benchmarks.gpu.meter import prepare
from benchmarks.gpu.random_qwen3 import asr_model, chat_model, chat_template

_QUESTION = "Could you tell me when you open on Sundays?"
_FINISHED = 0.8
"""A score that a real model might give that question."""
_REPLY = "On Sundays we open at nine. We close at four, and the kitchen closes at three.".split()


class _Recognizer:
    post_processor = PostProcessor

    def __init__(self, real: Qwen3Asr) -> None:
        self._real, self.check = real, real.check

    async def decode(self, audio: Any, options: Any, due: Any) -> AsyncIterator[Recognition]:
        async for _ in first_tokens(self._real, audio, due):
            pass
        yield Recognition(_QUESTION, "en")


class _Chat:
    def __init__(self, real: Any) -> None:
        self._real, self.prepare = real, real.prepare

    async def completeness(self, request: Any, due: Any) -> float:
        await self._real.completeness(request, due)
        return _FINISHED

    async def generate(self, request: Any, due: Any) -> AsyncIterator[Any]:
        words = iter(_REPLY)
        parts = self._real.generate(replace(request, max_tokens=len(_REPLY)), due)
        async with aclosing(parts):
            async for part in parts:
                yield f"{next(words)} " if isinstance(part, str) else replace(part, hit_limit=False)


class _ChatModel:
    """The server does not take this for an embedded model, so it needs no reader from a hub."""

    supports_tools = False

    def __init__(self, real: EmbeddedModel) -> None:
        self._real = real

    def open(self) -> _Chat:
        return _Chat(self._real.open())


@asynccontextmanager
async def recognizer(settings: Any, compute: Any) -> AsyncIterator[_Recognizer]:
    dtype = prepare(settings.device, compute.threads)
    model, processor = asr_model(settings.asr == "tiny", settings.device, dtype)
    with lanes_for(settings.device, compute) as lanes:
        yield _Recognizer(Qwen3Asr(model, processor, compute, lanes))


@asynccontextmanager
async def chat(settings: Any, compute: Any) -> AsyncIterator[_ChatModel]:
    like = None if settings.llm in ("tiny", "real") else settings.llm
    dtype = prepare(settings.device, compute.threads)
    weights = chat_model(settings.llm == "tiny", like, settings.device, dtype)
    runtime, template = runtime_for(weights, CONTEXT), chat_template(weights)
    with lanes_for(settings.device, compute) as lanes:
        model = EmbeddedModel(runtime, template, lanes, GPU_PIECE)
        await model.warm_up(settings.instructions)
        yield _ChatModel(model)


class Hum:
    """A voice that costs nothing, for a machine without qwen-tts. A frame is a word."""

    name, language, hints, sample_rate = "hum", None, frozenset(), 24_000
    framing = Framing(0.3, smallest=1, steady=4)

    def __init__(self, settings: Any = None, compute: Any = None, words: int = 0) -> None:
        self.word_starts = [0.3 * at for at in range(words + 1)]

    @asynccontextmanager
    async def open(self, words: Any, options: Any, due: Any) -> AsyncIterator["Hum"]:
        yield Hum(words=len(words))

    async def talk(self) -> AsyncIterator[float]:
        for start in self.word_starts[:-1]:
            yield start

    async def code2wav(self, frames: Any) -> Any:
        return 0.1 * np.sin(np.arange(7200 * len(frames), dtype=np.float32) / 20)
