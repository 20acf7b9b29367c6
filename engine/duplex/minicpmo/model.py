"""MiniCPM-o 4.5, which hears a second at a time and decides for itself when to speak."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from antiphon.engine.audio.pcm import INPUT_RATE, OUTPUT_RATE, PcmDecoder, Samples, encode
from antiphon.engine.audio.resample import resample
from antiphon.engine.backend import ModelFiles, load_in_thread
from antiphon.engine.compute import Compute
from antiphon.engine.duplex.lending import Lender
from antiphon.engine.duplex.native import NativeInput, NativeOutput
from antiphon.engine.errors import InvalidInput, SetupError
from antiphon.engine.language.markup import inert
from antiphon.engine.runtime import hub
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.reference import read_reference
from antiphon.engine.workers.connection import Connection
from antiphon.engine.workers.environments import MINICPMO, find_python
from antiphon.engine.workers.worker import Worker, WorkerSpec, open_worker

FILES = ("*.json", "*.txt", "*.py", "*.safetensors", "assets/token2wav/*", "assets/*ref_audio.wav")
_OWN_VOICE = "assets/HT_ref_audio.wav"
_LONGEST_TEXT = 8000
_PREPARE_TIMEOUT_S = 120
"""The model reads its instructions one token at a time."""


@asynccontextmanager
async def open_backend(settings: EngineSettings, compute: Compute) -> AsyncIterator["MiniCpmO"]:
    """Loads every copy now, so that a GPU that is too small stops the start and not a call."""
    if not settings.trust_remote_code:
        raise SetupError(
            f"{settings.duplex} comes with Python code that has to run on this machine. Allow "
            "that with --trust-remote-code, and pin the code you have read with --duplex-revision"
        )
    python = find_python(settings.duplex_python, "--duplex-python", settings.cache_dir, MINICPMO)
    folder = await load_in_thread(hub.fetch, settings.duplex, FILES, settings.duplex_revision)
    voice = await read_reference(settings.ref_audio or folder / _OWN_VOICE, compute)
    async with AsyncExitStack() as stack:
        specs = _specs(settings, python, folder, compute.threads)
        workers = [await stack.enter_async_context(open_worker(spec)) for spec in specs]
        yield MiniCpmO(workers, voice)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(settings.duplex, revision=settings.duplex_revision, patterns=FILES)]


def _specs(settings: EngineSettings, python: str, folder: Path, threads: int) -> list[WorkerSpec]:
    spec = WorkerSpec(
        "MiniCPM-o",
        python,
        ".minicpmo",
        {
            "folder": str(folder.absolute()),
            "device": settings.device,
            "threads": threads,
            "window": settings.duplex_window,
        },
        settings.worker_start_timeout_s,
        settings.stage_timeout_s,
        if_incomplete="run `antiphon models install minicpmo`",
        if_full="each copy needs about 28 GB, so free the GPU, lower --duplex-workers "
        "or spread the copies with --duplex-gpus",
    )
    gpus = settings.duplex_gpus
    return [
        replace(spec, variables={"CUDA_VISIBLE_DEVICES": str(gpus[copy % len(gpus)])})
        if gpus
        else spec
        for copy in range(settings.duplex_workers)
    ]


class MiniCpmO:
    """Gives each call a worker of its own, since a worker holds one conversation."""

    period_s = 1.0

    def __init__(self, workers: Sequence[Worker], voice: Samples) -> None:
        busy = f"all {len(workers)} copies of MiniCPM-o are in other calls (--duplex-workers)"
        self._workers = Lender(workers, busy)
        self._voice = voice

    @asynccontextmanager
    async def converse(
        self, instructions: str, ref_audio: Samples | None
    ) -> AsyncIterator["_Conversation"]:
        voice = resample(self._voice if ref_audio is None else ref_audio, OUTPUT_RATE, INPUT_RATE)
        if len(voice) < INPUT_RATE // 2:
            raise InvalidInput("ref_audio must be at least half a second long")
        args = {"instructions": _checked(instructions, "the instructions")}
        async with self._workers.borrow(prefer=lambda worker: worker.alive) as worker:
            connection = await worker.connect()
            try:
                payload = encode(voice, "float32")
                await connection.call("begin", args, payload, timeout_s=_PREPARE_TIMEOUT_S)
                yield _Conversation(connection)
            finally:
                # It queues behind a step that is still running, and ahead of the next caller.
                connection.post("end", {})


@dataclass(frozen=True)
class _Conversation:
    connection: Connection

    async def step(self, unit: NativeInput) -> NativeOutput:
        # The model would refuse a short unit, but only after it has written to its cache.
        if len(unit.audio) != INPUT_RATE:
            raise InvalidInput(f"a unit has {INPUT_RATE} samples, not {len(unit.audio)}")
        args = {
            "force_listen": unit.force_listen,
            "interrupt": unit.interrupt,
            "text": _checked(unit.text, "typed text"),
        }
        fields, audio = await self.connection.call("step", args, encode(unit.audio, "float32"))
        return NativeOutput(audio=PcmDecoder("float32").decode(audio) if audio else None, **fields)


def _checked(text: str, what: str) -> str:
    if len(text) > _LONGEST_TEXT:
        raise InvalidInput(f"MiniCPM-o takes at most {_LONGEST_TEXT} characters for {what}")
    return inert(text)
