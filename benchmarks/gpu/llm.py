"""The chat model. Each stream has its history in the cache, and answers a new turn.

`engine` is `engine/slots` alone, and `served` adds the server's scheduler, sampler and tokenizer.
`served, plain` is how a model of another family is served. `transformers` is its own forward pass
on a batch whose streams are all in step, which a server cannot count on.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import torch
from transformers import DynamicCache

from antiphon.engine.runtime.torch_models import Stepper
from antiphon.engine.slots.cache import Past
from antiphon.engine.slots.runner import Row, Runner
from antiphon.engine.slots.stack import Stack
from benchmarks.gpu.meter import Meter, Timing, cache_bytes, weight_bytes
from benchmarks.gpu.random_qwen3 import chat_model, chat_template
from benchmarks.gpu.stage import Stage

CONTEXT, _SLOTS = 8192, 16
_FRAMING = 90
"""About so many tokens are added to the instructions by the server."""


def run(stage: Stage) -> None:
    lines = _Lines(stage)
    with stage.attempt("engine"):
        lines.engine()
    with stage.attempt("served"):
        asyncio.run(lines.served("served", in_slots=True))
    with stage.attempt("transformers"):
        lines.transformers()
    with stage.attempt("cuDNN attention"):
        lines.cudnn()
    with stage.attempt("threads"):
        lines.threads()
    with stage.attempt("served, plain"):
        asyncio.run(lines.served("served, plain", in_slots=False))


class _Lines:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._meter = stage, Meter(stage)
        self._model = chat_model(stage.tiny, stage.llm, stage.device, self._meter.dtype)
        on_gpu = self._meter.on_gpu
        self._history, self._turn, self._tokens = (512, 16, 64) if on_gpu else (128, 4, 8)
        self._context = CONTEXT if on_gpu else 256
        size = f"{self._model.num_parameters() / 1e9:.2f}B parameters"
        tokens = f"{self._history} tokens of history, {self._turn} new, {self._tokens} written"
        stage.say("model", f"{size}; {tokens}")

    def engine(self) -> None:
        model = self._model

        def likeliest(hidden: Any) -> tuple[Any, Any]:
            return model.lm_head(hidden).argmax(-1), hidden

        stack, embedding = Stack(model.base_model), model.get_input_embeddings()
        runner = Runner(stack, self._context, likeliest, embedding, most_slots=_SLOTS)
        self._meter.report_graphs("engine", runner.graphs)

        def replies(streams: int, history: int) -> Iterator[None]:
            shared, pasts = Past(), [Past() for _ in range(streams)]
            for start in range(0, history, runner.piece):
                runner.run([Row(shared, start, [300] * min(runner.piece, history - start))])
            for past in pasts:
                runner.copy(shared, past, history)

            def steps() -> Iterator[None]:
                start, inputs = history, [[300] * self._turn] * streams
                for _ in range(self._tokens):
                    results = runner.run(list(map(Row, pasts, [start] * streams, inputs)))
                    start += len(inputs[0])
                    inputs = [[int(result.on_host)] for result in results]
                    yield

            return steps()

        for streams in self._stage.streams:
            self._report("engine", streams, self._meter.steps(replies(streams, self._history)))
        if self._meter.on_gpu:
            timing = self._meter.steps(replies(streams, 4000))
            self._report("engine, 4,000 tokens", streams, timing, history=4000)

    async def served(self, what: str, in_slots: bool) -> None:
        from antiphon.engine.compute import ComputePool, at_once
        from antiphon.engine.llm.base import ChatRequest, Message
        from antiphon.engine.llm.embedded.model import EmbeddedModel
        from antiphon.engine.llm.embedded.runtime import Piece
        from antiphon.engine.llm.torch.plain import PlainRuntime
        from antiphon.engine.llm.torch.runtime import SlotRuntime
        from antiphon.engine.runtime.gpu import lanes_for
        from antiphon.engine.slots.runner import GPU_PIECE

        make = partial(SlotRuntime, most_slots=_SLOTS) if in_slots else PlainRuntime
        runtime = make(self._model, self._context)
        instructions = "w300 " * (self._history - _FRAMING)
        turn = (Message("user", "w301 " * (self._turn - 3)),)
        tokens = self._tokens if in_slots else min(self._tokens, 16)
        request = ChatRequest(instructions, turn, max_tokens=tokens)

        async def words(chat: Any) -> AsyncIterator[str]:
            async for part in chat.generate(request, at_once):
                if isinstance(part, str):
                    yield part

        with closing(ComputePool()) as pool, lanes_for(self._stage.device, pool) as lanes:
            model = EmbeddedModel(runtime, chat_template(self._model), lanes, GPU_PIECE)
            await model.warm_up(instructions)
            for streams in self._stage.streams:
                chats = [model.open() for _ in range(streams)]
                self._report(what, streams, await self._meter.streams(map(words, chats)))

        def step(states: list[Any], start: int) -> None:
            for at in range(0, len(states), runtime.slots):
                runtime.forward([Piece(s, start, [300]) for s in states[at : at + runtime.slots]])

        for streams in self._stage.streams if in_slots else [1]:
            step(states := [runtime.new_state() for _ in range(streams)], 0)
            self._meter.report_operators(what, streams, partial(step, states, 1))

    def transformers(self) -> None:
        self._meter.steps(self._plain_replies(1))
        for streams in self._stage.streams:
            self._report("transformers", streams, self._meter.steps(self._plain_replies(streams)))

    def cudnn(self) -> None:
        """If cuDNN plans for each length, only the first of these two lines is slow."""
        if not self._meter.on_gpu:
            return self._stage.say("cuDNN attention", "skipped: needs CUDA")
        torch.backends.cuda.enable_cudnn_sdp(True)
        try:
            for what in ("cuDNN, new lengths", "cuDNN, same lengths"):
                self._report(what, 1, self._meter.steps(self._plain_replies(1, tokens=24)))
        finally:
            torch.backends.cuda.enable_cudnn_sdp(False)

    def threads(self) -> None:
        """If lanes only fight for the interpreter, four threads write no more than one does."""

        def write(threads: list[threading.Thread]) -> None:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()

        for count in (1, 4):
            replies = [self._plain_replies(1, tokens=24) for _ in range(count)]
            threads = [threading.Thread(target=list, args=[reply]) for reply in replies]
            speed = count * 24 / self._meter.seconds(partial(write, threads))
            self._stage.say("threads", f"{count:2} on transformers  {speed:7.1f} tokens/s in all")

    def _plain_replies(self, streams: int, tokens: int = 0) -> Iterator[None]:
        stepper = Stepper(self._model)
        _, cache = stepper.read([300] * self._history, DynamicCache())
        cache.batch_repeat_interleave(streams)

        def steps() -> Iterator[None]:
            inputs = torch.full((streams, self._turn), 300, device=self._stage.device)
            for _ in range(tokens or self._tokens):
                with torch.inference_mode():
                    given = {stepper.cache_name: cache, "use_cache": True, "logits_to_keep": 1}
                    inputs = self._model(inputs, **given).logits.argmax(-1)
                    inputs.cpu()
                yield

        return steps()

    def _report(self, what: str, streams: int, timing: Timing, history: int = 0) -> None:
        held = streams * (history or self._history)
        read = weight_bytes(self._model) + cache_bytes(self._model.config, self._meter.dtype, held)
        self._meter.report(what, streams, timing, read)
