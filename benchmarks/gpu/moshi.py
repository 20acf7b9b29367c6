"""Moshi 7B. A step takes one 80 ms frame of each call through the codec, the model and back.

The worker always runs all its slots, here 16, so fewer calls cost it about as much.
"""

import copy
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import torch
from moshi.models import LMGen, loaders

from antiphon.engine.workers.programs import moshi as worker
from antiphon.engine.workers.programs.host import Request
from antiphon.engine.workers.programs.wire import LENGTHS, Message, unpack
from benchmarks.gpu.meter import Meter, Timing, weight_bytes
from benchmarks.gpu.stage import Stage

_SLOTS, _FRAME, _FRAME_S = 16, 1920, 0.08
_WIDTH = 32
TINY_SIZES = {"dim": _WIDTH, "text_card": 36, "num_heads": 2, "num_layers": 1, "context": 200}
TINY_SIZES |= {"depformer_dim": 16, "depformer_dim_feedforward": 48}
TINY_SIZES |= {"depformer_num_heads": 2, "depformer_num_layers": 1}


def tiny_mimi_config() -> dict[str, Any]:
    config = copy.deepcopy(loaders._mimi_config)
    config["seanet"] |= {"dimension": _WIDTH, "n_filters": 2}
    config["quantizer"] |= {"dimension": 8, "n_q": 8}
    config["quantizer"] |= {"input_dimension": _WIDTH, "output_dimension": _WIDTH}
    config["transformer"] |= {"d_model": _WIDTH, "num_heads": 2, "num_layers": 1}
    config["transformer"] |= {"dim_feedforward": 32, "input_dimension": _WIDTH}
    config["transformer"]["output_dimensions"] = [_WIDTH]
    return config


class _RandomCheckpoint:
    """Takes the place of the worker's `Checkpoint`, so that 16 GB need not be written out."""

    def __init__(self, tiny: bool) -> None:
        self.sampling: dict[str, Any] = {}
        self.weight_bytes = 0
        self._tiny = tiny

    def tokenizer(self) -> None:
        return None

    def mimi(self, device: str) -> Any:
        return loaders.get_mimi(None, tiny_mimi_config() if self._tiny else None, device)

    def language_model(self, device: str, dtype: torch.dtype) -> Any:
        sizes = loaders._lm_kwargs | (TINY_SIZES if self._tiny else {})
        model = loaders.get_moshi_lm(None, sizes, device, dtype)
        self.weight_bytes = weight_bytes(model.transformer, model.depformer, model.text_linear)
        return model


def run(stage: Stage) -> None:
    meter, checkpoint = Meter(stage), _RandomCheckpoint(stage.tiny)
    frames = 25 if meter.on_gpu else 3

    def report(what: str, streams: int, timing: Timing) -> None:
        # A call's first frame gives no sound, so its first audio takes two steps.
        timing = timing._replace(first_s=timing.first_s + timing.step_s)
        meter.report(what, streams, timing, checkpoint.weight_bytes, _FRAME_S)

    def in_the_worker() -> None:
        args = {"device": stage.device, "threads": torch.get_num_threads(), "slots": _SLOTS}
        fields = {"id": 0, "method": "load", "args": args | {"folder": "", "personas": False}}
        replies: list[bytes] = []
        with patch.object(worker, "Checkpoint", lambda folder: checkpoint):
            program = worker.Program(Request(Message(fields), replies.append))
        facts = unpack(replies[0][LENGTHS.size :], len(replies[0])).fields["item"]
        if failure := facts["compile_failure"]:
            stage.say("worker", f"runs without torch.compile: {failure}")
            # The package's own lines could not run with it either.
            kept.append(program._for_life)
        for streams in stage.streams:
            heard, slots = torch.randn(streams, _FRAME) * 0.1, list(range(streams))
            steps = (program._step(slots, [False] * streams, heard) for _ in range(frames))
            report("worker", streams, meter.steps(spoken.cpu() for spoken, _ in steps))

    def by_the_package() -> None:
        mimi = checkpoint.mimi(stage.device)
        generator = LMGen(checkpoint.language_model(stage.device, meter.dtype))

        def steps(streams: int, count: int) -> Iterator[None]:
            heard = torch.randn(streams, 1, _FRAME) * 0.1
            for _ in range(count):
                if (tokens := generator.step(mimi.encode(heard.to(stage.device)))) is not None:
                    mimi.decode(tokens[:, 1:]).cpu()
                yield

        for streams in stage.streams:
            with mimi.streaming(streams), generator.streaming(streams):
                meter.steps(steps(streams, 4))
                report("moshi", streams, meter.steps(steps(streams, frames)))

    kept: list[object] = []
    with stage.attempt("worker"):
        in_the_worker()
    with stage.attempt("moshi"):
        by_the_package()
