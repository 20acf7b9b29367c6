"""Loads the stages that the settings name."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial

import anyio.to_thread

from antiphon.engine.asr.base import Recognizer, TranscribeOptions, recognize
from antiphon.engine.audio.pcm import INPUT_RATE, silence
from antiphon.engine.audio.vad import SileroVad
from antiphon.engine.compute import Compute, ComputePool, at_once
from antiphon.engine.duplex.base import DuplexModel
from antiphon.engine.duplex.cascade import Cascade
from antiphon.engine.duplex.smart_turn import SmartTurn
from antiphon.engine.llm.base import ChatModel
from antiphon.engine.llm.embedded import EmbeddedModel
from antiphon.engine.llm.onnx_runtime import OnnxRuntime, converted_llm
from antiphon.engine.llm.remote import RemoteModel, chat_client, served_model
from antiphon.engine.llm.template import ChatTemplate
from antiphon.engine.settings import EngineSettings
from antiphon.engine.stages import Limits, Stages
from antiphon.engine.tts.piper import load_piper
from antiphon.engine.tts.speaker import Speaker

_EMBEDDED_CONTEXT, _REMOTE_CONTEXT = 2048, 8192

# Ctrl-C must not wait for a download to end.
_in_thread = partial(anyio.to_thread.run_sync, abandon_on_cancel=True)


@asynccontextmanager
async def open_stages(settings: EngineSettings) -> AsyncIterator[Stages]:
    """Loads and warms every stage, or raises SetupError."""
    async with AsyncExitStack() as stack:
        compute = stack.enter_context(open_compute(settings))
        duplex = await _open_duplex(settings, compute, stack)
        recognizer = await _in_thread(load_recognizer, settings, compute)
        speaker = await _in_thread(load_speaker, settings, compute)
        await recognize(recognizer, silence(INPUT_RATE), TranscribeOptions(), at_once)
        await speaker.warm_up()
        names = (settings.llm_model or settings.llm, settings.asr, settings.voice)
        limits = Limits(settings.stage_timeout_s, settings.max_reply_s)
        yield Stages(compute, SileroVad(), recognizer, duplex, speaker, names, limits)


@contextmanager
def open_compute(settings: EngineSettings) -> Iterator[Compute]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = settings.threads or min(cores or 1, 4)
    pool = ComputePool(settings.lanes or max(1, (cores or 1) // threads), threads)
    try:
        yield pool
    finally:
        pool.close()


def load_speaker(settings: EngineSettings, compute: Compute) -> Speaker:
    return load_piper(settings, settings.cache_dir, compute)


def load_recognizer(settings: EngineSettings, compute: Compute) -> Recognizer:
    from antiphon.engine.asr.whisper import load_whisper

    return load_whisper(settings.asr, settings.cache_dir, compute)


async def _open_duplex(
    settings: EngineSettings, compute: Compute, stack: AsyncExitStack
) -> DuplexModel:
    smart_turn = SmartTurn(settings.smart_turn, compute.threads) if settings.smart_turn else None
    return Cascade(await _open_llm(settings, compute, stack), compute, smart_turn)


async def _open_llm(settings: EngineSettings, compute: Compute, stack: AsyncExitStack) -> ChatModel:
    if not settings.llm_url:
        context = settings.llm_context or _EMBEDDED_CONTEXT
        model = await _in_thread(_load_embedded, settings, compute, context)
        await model.warm_up(settings.instructions)
        return model
    key = settings.llm_api_key.get_secret_value() if settings.llm_api_key else None
    client = chat_client(settings.llm_url, key, settings.stage_timeout_s)
    name = await served_model(await stack.enter_async_context(client), settings.llm_model)
    scorer = await _in_thread(_load_embedded, settings, compute, _EMBEDDED_CONTEXT)
    await scorer.warm_up("")
    return RemoteModel(client, name, settings.llm_context or _REMOTE_CONTEXT, scorer)


def _load_embedded(settings: EngineSettings, compute: Compute, context: int) -> EmbeddedModel:
    folder = converted_llm(settings.llm, settings.cache_dir)
    runtime = OnnxRuntime(folder, compute.threads, context)
    return EmbeddedModel(runtime, ChatTemplate(folder), compute)
