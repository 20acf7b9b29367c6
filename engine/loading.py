"""Loads the stages that the settings name. A back end is imported only if it is chosen."""

import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial

import anyio.to_thread

from antiphon.engine import hub
from antiphon.engine.asr.base import Recognizer, TranscribeOptions, recognize
from antiphon.engine.asr.remote import RemoteRecognizer
from antiphon.engine.audio.pcm import INPUT_RATE, silence
from antiphon.engine.audio.vad import SileroVad
from antiphon.engine.audio_endpoint import open_endpoint
from antiphon.engine.backends import choose_backends
from antiphon.engine.compute import Compute, ComputePool, at_once
from antiphon.engine.duplex.base import DuplexModel
from antiphon.engine.duplex.cascade import Cascade
from antiphon.engine.duplex.minicpmo import open_minicpmo
from antiphon.engine.duplex.native import NativeModel
from antiphon.engine.duplex.native_duplex import NativeDuplex
from antiphon.engine.duplex.smart_turn import SmartTurn
from antiphon.engine.errors import InvalidInput, SetupError, StageError
from antiphon.engine.gpu import require_device
from antiphon.engine.llm.base import ChatModel
from antiphon.engine.llm.embedded import EmbeddedModel
from antiphon.engine.llm.onnx_runtime import CHECKPOINT_FILES, OnnxRuntime, converted_llm
from antiphon.engine.llm.remote import RemoteModel, chat_client, served_model
from antiphon.engine.llm.template import ChatTemplate
from antiphon.engine.plugins import checked, open_plugin
from antiphon.engine.settings import EngineSettings
from antiphon.engine.stages import Limits, Stages
from antiphon.engine.tts.piper import load_piper
from antiphon.engine.tts.qwen3 import open_qwen3_tts
from antiphon.engine.tts.remote import RemoteVoice
from antiphon.engine.tts.speaker import Speaker
from antiphon.engine.tts.voice import Voice

_EMBEDDED_CONTEXT, _REMOTE_CONTEXT = 2048, 8192
_GPU_PIECE = 512
"""A GPU reads this many tokens in about the time that it takes over one."""

# Ctrl-C must not wait for a download to end.
_in_thread = partial(anyio.to_thread.run_sync, abandon_on_cancel=True)


@asynccontextmanager
async def open_stages(settings: EngineSettings) -> AsyncIterator[Stages]:
    """Loads and warms every stage, or raises SetupError."""
    require_device(settings.device)
    async with AsyncExitStack() as stack:
        compute = stack.enter_context(open_compute(settings))
        # Workers go first: a missing environment should be found before gigabytes are fetched.
        speaker = await stack.enter_async_context(open_speaker(settings, compute))
        duplex = await _open_duplex(settings, compute, stack)
        recognizer = await stack.enter_async_context(open_recognizer(settings, compute))
        try:
            await recognize(recognizer, silence(INPUT_RATE), TranscribeOptions(), at_once)
            await speaker.warm_up()
        except (StageError, InvalidInput) as error:
            raise SetupError(str(error)) from error
        names = _model_names(settings, speaker)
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


@asynccontextmanager
async def open_speaker(settings: EngineSettings, compute: Compute) -> AsyncIterator[Speaker]:
    async with AsyncExitStack() as stack:
        match choose_backends(settings).tts:
            case "piper":
                yield await _in_thread(load_piper, settings, settings.cache_dir, compute)
            case "qwen3":
                require_device(settings.device)
                yield await stack.enter_async_context(open_qwen3_tts(settings, compute))
            case "remote":
                address = settings.tts_url, settings.tts_model, settings.tts_api_key
                opening = open_endpoint("tts", *address, settings.stage_timeout_s)
                endpoint = await stack.enter_async_context(opening)
                names = dict.fromkeys([settings.voice, *settings.voices])
                rate = settings.tts_sample_rate
                yield Speaker([RemoteVoice(endpoint, name, rate) for name in names], settings)
            case path:
                made = await open_plugin(path, settings, compute, stack)
                voices = made if isinstance(made, Sequence) and made else [made]
                yield Speaker([checked(path, voice, Voice) for voice in voices], settings)


@asynccontextmanager
async def open_recognizer(settings: EngineSettings, compute: Compute) -> AsyncIterator[Recognizer]:
    async with AsyncExitStack() as stack:
        match choose_backends(settings).asr:
            case "whisper":
                yield await _in_thread(_load_whisper, settings, compute)
            case "qwen3":
                yield await _in_thread(_load_qwen3_asr, settings, compute)
            case "remote":
                address = settings.asr_url, settings.asr_model, settings.asr_api_key
                opening = open_endpoint("asr", *address, settings.stage_timeout_s)
                yield RemoteRecognizer(await stack.enter_async_context(opening))
            case path:
                yield checked(path, await open_plugin(path, settings, compute, stack), Recognizer)


def _load_whisper(settings: EngineSettings, compute: Compute) -> Recognizer:
    from antiphon.engine.asr.whisper import load_whisper

    if settings.asr_device == "cuda":
        raise SetupError("Whisper runs on the CPU only. For a GPU, use Qwen3-ASR or --asr-url")
    return load_whisper(settings.asr, settings.cache_dir, compute)


def _load_qwen3_asr(settings: EngineSettings, compute: Compute) -> Recognizer:
    require_device(device := settings.asr_device or settings.device)
    from antiphon.engine.asr.qwen3 import load_qwen3_asr

    return load_qwen3_asr(settings.asr, compute, device)


async def _open_duplex(
    settings: EngineSettings, compute: Compute, stack: AsyncExitStack
) -> DuplexModel:
    match choose_backends(settings).duplex:
        case "cascade":
            file = settings.smart_turn
            smart_turn = SmartTurn(file, compute.threads) if file else None
            return Cascade(await _open_llm(settings, compute, stack), compute, smart_turn)
        case "minicpmo":
            return NativeDuplex(await stack.enter_async_context(open_minicpmo(settings, compute)))
        case path:
            made = await open_plugin(path, settings, compute, stack)
            if hasattr(made, "converse"):
                return NativeDuplex(checked(path, made, NativeModel))
            model: DuplexModel = checked(path, made, DuplexModel)
            return model


async def _open_llm(settings: EngineSettings, compute: Compute, stack: AsyncExitStack) -> ChatModel:
    if ":" in (path := choose_backends(settings).llm):
        own: ChatModel = checked(path, await open_plugin(path, settings, compute, stack), ChatModel)
        return own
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
    if choose_backends(settings).llm == "onnx":
        folder = converted_llm(settings.llm, settings.cache_dir)
        runtime = OnnxRuntime(folder, compute.threads, context)
        return EmbeddedModel(runtime, ChatTemplate(folder), compute)
    from antiphon.engine.llm.torch_runtime import TorchRuntime

    folder = hub.fetch(settings.llm, CHECKPOINT_FILES)
    if not (folder / "tokenizer.json").is_file():
        raise SetupError(f"{settings.llm} has no tokenizer.json; choose another model with --llm")
    on_torch = TorchRuntime(folder, settings.device, compute.threads, context)
    if settings.device == "cuda":
        return EmbeddedModel(on_torch, ChatTemplate(folder), compute, piece=_GPU_PIECE)
    return EmbeddedModel(on_torch, ChatTemplate(folder), compute)


def _model_names(settings: EngineSettings, speaker: Speaker) -> tuple[str, ...]:
    chosen = choose_backends(settings)
    llm = chosen.llm if ":" in chosen.llm else settings.llm_model or settings.llm
    duplex = {"cascade": llm, "minicpmo": settings.duplex}.get(chosen.duplex, chosen.duplex)
    local = settings.asr if chosen.asr in ("whisper", "qwen3") else None
    return duplex, local or settings.asr_model or chosen.asr, speaker.voices[0].name
