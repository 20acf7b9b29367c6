"""Qwen3-ASR 0.6B. Each stream has 5 s of audio read, from the samples on, and 16 tokens written."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, closing
from functools import partial
from typing import Any

import numpy as np

from benchmarks.gpu.meter import Meter, Timing, cache_bytes, weight_bytes
from benchmarks.gpu.random_qwen3 import asr_model
from benchmarks.gpu.stage import Stage

_AUDIO = np.random.default_rng(0).normal(0, 0.1, 5 * 16_000).astype(np.float32)
_TOKENS, _PROMPT_TOKENS = 16, 80


def run(stage: Stage) -> None:
    meter = Meter(stage)
    model, processor = asr_model(stage.tiny, stage.device, meter.dtype)
    stage.say("model", f"{model.num_parameters() / 1e9:.2f}B parameters")

    def report(what: str, streams: int, timing: Timing) -> None:
        held = cache_bytes(model.config.text_config, meter.dtype, streams * _PROMPT_TOKENS)
        weights = weight_bytes(model.model.language_model.layers, model.lm_head)
        meter.report(what, streams, timing, weights + held)

    async def served() -> None:
        from antiphon.engine.asr.qwen3.recognizer import Qwen3Asr
        from antiphon.engine.compute import ComputePool
        from antiphon.engine.runtime.gpu import lanes_for

        with (
            closing(ComputePool(lanes=4 if meter.on_gpu else 1)) as pool,
            lanes_for(stage.device, pool) as lanes,
        ):
            recognizer = Qwen3Asr(model, processor, pool, lanes)
            meter.report_graphs("served", recognizer._decoder.runner.graphs)
            for streams in stage.streams:
                # The first round pays for the encoder's new shapes.
                for _ in range(2):
                    timing = await meter.streams(first_tokens(recognizer) for _ in range(streams))
                report("served", streams, timing)

    def generate(streams: int, tokens: int) -> None:
        request = processor.apply_transcription_request([_AUDIO] * streams)
        request = request.to(model.device, model.dtype)
        model.generate(**request, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False)

    with stage.attempt("served"):
        asyncio.run(served())
    with stage.attempt("transformers"):
        for streams in stage.streams:
            generate(streams, 2)
            first_s, all_s = (meter.seconds(partial(generate, streams, n)) for n in (1, _TOKENS))
            report("transformers", streams, Timing(first_s, (all_s - first_s) / (_TOKENS - 1)))


async def first_tokens(
    recognizer: Any, audio: Any = _AUDIO, due: Any = None
) -> AsyncIterator[object]:
    """Random weights never write the end, so this stops where a real transcript might."""
    from antiphon.engine.asr.base import TranscribeOptions
    from antiphon.engine.compute import at_once

    async with aclosing(recognizer.decode(audio, TranscribeOptions(), due or at_once)) as deltas:
        for _ in range(_TOKENS):
            yield await anext(deltas)
