"""Loads the stages that the settings name. A back end is imported only if it is chosen."""

import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from zoneinfo import ZoneInfo

from antiphon.engine.asr.base import Recognizer, TranscribeOptions, recognize
from antiphon.engine.audio.pcm import INPUT_RATE, silence
from antiphon.engine.audio.vad import SileroVad
from antiphon.engine.compute import Compute, ComputePool, at_once
from antiphon.engine.compute.load import Load, current_share
from antiphon.engine.duplex.base import DuplexModel
from antiphon.engine.duplex.cascade import Cascade
from antiphon.engine.duplex.continuous import ContinuousModel
from antiphon.engine.duplex.frames.adapter import ContinuousDuplex
from antiphon.engine.duplex.native import NativeModel
from antiphon.engine.duplex.units.adapter import NativeDuplex
from antiphon.engine.errors import InvalidInput, SetupError, StageError
from antiphon.engine.forms.clerk import Clerk
from antiphon.engine.forms.reader.runtime import OnnxReader
from antiphon.engine.llm.base import ChatModel
from antiphon.engine.loading.judges import open_judges
from antiphon.engine.loading.plugins import checked, open_backend
from antiphon.engine.loading.registry import CASCADE, built_in, choose_backends
from antiphon.engine.runtime.gpu import require_device
from antiphon.engine.settings import EngineSettings
from antiphon.engine.stages import Stages, voice_apology
from antiphon.engine.tts.speaker import Speaker
from antiphon.engine.tts.voice import Voice

MOST_THREADS = 4
"""One job gains little from more, so further cores become further lanes."""
_CALL_COST_PER_ASR_S = 1.2
"""Measured with the default models, against the lane's time to transcribe a second of silence."""


@asynccontextmanager
async def open_stages(settings: EngineSettings) -> AsyncIterator[Stages]:
    """Loads and warms every stage, or raises SetupError."""
    require_device(settings.device)
    async with AsyncExitStack() as stack:
        compute = stack.enter_context(open_compute(settings))
        # Workers go first: a missing environment should be found before gigabytes are fetched.
        speaker = await stack.enter_async_context(open_speaker(settings, compute))
        duplex = await stack.enter_async_context(_open_duplex(settings, compute))
        recognizer = await stack.enter_async_context(open_recognizer(settings, compute))
        try:
            await recognize(recognizer, silence(INPUT_RATE), TranscribeOptions(), at_once)
            load = Load(compute.lanes, await _estimate_call_cost(recognizer))
            await speaker.warm_up()
            apology = await voice_apology(speaker, settings.apology)
        except (StageError, InvalidInput) as error:
            raise SetupError(str(error)) from error
        names = _model_names(settings, speaker)
        vad = SileroVad()
        yield Stages(compute, vad, recognizer, duplex, speaker, names, settings, apology, load=load)


async def _estimate_call_cost(recognizer: Recognizer) -> float:
    """The share of a lane that a call will need on this machine, until real calls have shown it."""
    times = []
    # The quickest of a few counts, since other work on the machine can only slow one down.
    for _ in range(3):
        share = Load().join()
        token = current_share.set(share)
        await recognize(recognizer, silence(INPUT_RATE), TranscribeOptions("en"), at_once)
        current_share.reset(token)
        times.append(share.needed_s)
        if not share.needed_s:
            break  # The recognizer is elsewhere, and may charge for each request.
    return min(times) * _CALL_COST_PER_ASR_S


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def open_compute(settings: EngineSettings) -> Iterator[Compute]:
    cores = usable_cores()
    threads = settings.threads or min(cores, MOST_THREADS)
    pool = ComputePool(settings.lanes or max(1, cores // threads), threads)
    try:
        yield pool
    finally:
        pool.close()


@asynccontextmanager
async def open_speaker(settings: EngineSettings, compute: Compute) -> AsyncIterator[Speaker]:
    name = choose_backends(settings).tts
    async with open_backend("tts", name, settings, compute) as made:
        if isinstance(made, Speaker):
            yield made
        else:
            voices = made if isinstance(made, Sequence) and made else [made]
            yield Speaker([checked(name, voice, Voice) for voice in voices], settings)


@asynccontextmanager
async def open_recognizer(settings: EngineSettings, compute: Compute) -> AsyncIterator[Recognizer]:
    name = choose_backends(settings).asr
    async with open_backend("asr", name, settings, compute) as made:
        yield checked(name, made, Recognizer)


@asynccontextmanager
async def open_clerk(settings: EngineSettings, compute: Compute) -> AsyncIterator[Clerk]:
    """The chat model, behind the clerk that keeps its tools' forms."""
    name = choose_backends(settings).llm
    reader = OnnxReader(settings.reader, settings.cache_dir, compute)
    # A plugin's server may have no hub to reach, and needs the reader only for confirmations.
    if built_in("llm", name):
        await reader.load()
    async with open_backend("llm", name, settings, compute) as made:
        zone = ZoneInfo(settings.time_zone) if settings.time_zone else None
        yield Clerk(checked(name, made, ChatModel), reader, zone)


@asynccontextmanager
async def _open_duplex(settings: EngineSettings, compute: Compute) -> AsyncIterator[DuplexModel]:
    chosen = choose_backends(settings)
    if chosen.duplex == CASCADE:
        async with AsyncExitStack() as stack:
            judges = await open_judges(settings, compute, stack)
            llm = await stack.enter_async_context(open_clerk(settings, compute))
            yield Cascade(llm, compute, judges)
        return
    if settings.end_of_turn_judge or settings.overlap_judge:
        raise SetupError(f"turn judges are for the cascade, and {chosen.duplex} would not ask them")
    async with open_backend("duplex", chosen.duplex, settings, compute) as made:
        if hasattr(made, "converse"):
            yield NativeDuplex(checked(chosen.duplex, made, NativeModel))
        elif hasattr(made, "stream") and not hasattr(made, "open"):
            yield ContinuousDuplex(checked(chosen.duplex, made, ContinuousModel))
        else:
            yield checked(chosen.duplex, made, DuplexModel)


def _model_names(settings: EngineSettings, speaker: Speaker) -> tuple[str, ...]:
    """The names that the server lists: what replies, what transcribes, and the voice."""
    chosen = choose_backends(settings)

    def local_model(stage: str, name: str) -> str | None:
        module = built_in(stage, name)
        files = module.model_files(settings) if module else ()
        return files[0].source if files else None

    if chosen.duplex != CASCADE:
        replying = local_model("duplex", chosen.duplex) or chosen.duplex
    elif ":" in chosen.llm:
        replying = chosen.llm
    else:
        replying = settings.llm_model or settings.llm
    transcribing = local_model("asr", chosen.asr) or settings.asr_model or chosen.asr
    return replying, transcribing, speaker.voices[0].name
