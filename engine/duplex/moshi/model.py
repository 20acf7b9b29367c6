"""Moshi and PersonaPlex as the server sees them: slots in a batch, lent to calls."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from antiphon.engine.audio.pcm import OUTPUT_RATE, Samples, encode, silence
from antiphon.engine.backend import ModelFiles, load_in_thread
from antiphon.engine.compute import Compute
from antiphon.engine.duplex.continuous import Frame
from antiphon.engine.duplex.lending import Lender
from antiphon.engine.duplex.moshi.batch import Batch
from antiphon.engine.errors import InvalidInput
from antiphon.engine.language.markup import inert
from antiphon.engine.runtime import hub
from antiphon.engine.settings import EngineSettings
from antiphon.engine.settings.profiles import PROFILES
from antiphon.engine.tts.reference import read_reference
from antiphon.engine.workers.connection import Connection
from antiphon.engine.workers.environments import MOSHI, find_python
from antiphon.engine.workers.worker import Worker, WorkerSpec, background, open_worker

log = logging.getLogger(__name__)

FILES = ("*.json", "*.safetensors", "*.model", "voices.tgz")
_PERIOD_S = 0.08
_LONGEST_VOICE_S = 15
_LONGEST_PROMPT = 4000
"""Each token of a prompt takes one frame of the model's four-minute window."""


def _source(settings: EngineSettings) -> str:
    if "duplex" in settings.model_fields_set:
        return settings.duplex
    return str(PROFILES[settings.duplex_backend].settings["duplex"])


@asynccontextmanager
async def open_backend(settings: EngineSettings, compute: Compute) -> AsyncIterator["Moshi"]:
    personas = settings.duplex_backend == "personaplex"
    python = find_python(settings.duplex_python, "--duplex-python", settings.cache_dir, MOSHI)
    voice = None
    if personas and settings.ref_audio:
        voice = await read_reference(settings.ref_audio, compute)
    folder = await load_in_thread(hub.fetch, _source(settings), FILES, settings.duplex_revision)
    variables = {}
    if settings.duplex_gpus:
        variables["CUDA_VISIBLE_DEVICES"] = str(settings.duplex_gpus[0])
    spec = WorkerSpec(
        "PersonaPlex" if personas else "Moshi",
        python,
        ".moshi",
        {
            "folder": str(folder.absolute()),
            "device": settings.device,
            "threads": compute.threads,
            "slots": settings.duplex_slots,
            "personas": personas,
            "voice": None if voice is not None else settings.duplex_voice,
        },
        settings.worker_start_timeout_s,
        settings.stage_timeout_s,
        if_incomplete="run `antiphon models install moshi`",
        if_full="it needs about 16 GB and 1.6 GB for each slot, so lower --duplex-slots",
        variables=variables,
    )
    batch = Batch()
    async with open_worker(spec) as worker, background() as tasks:
        if failure := worker.facts["compile_failure"]:
            log.warning(
                "%s runs without torch.compile, and so more slowly (%s); that needs Triton, a C "
                "compiler and Python's headers",
                spec.name,
                failure,
            )
        tasks.start_soon(batch.run)
        yield Moshi(worker, batch, settings.duplex_slots, personas, voice)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(_source(settings), revision=settings.duplex_revision, patterns=FILES)]


class Moshi:
    """Gives each call a slot in the batch that the one worker runs."""

    period_s = _PERIOD_S

    def __init__(
        self, worker: Worker, batch: Batch, slots: int, personas: bool, voice: Samples | None
    ) -> None:
        self._worker = worker
        self._batch = batch
        busy = f"all {slots} slots of the model are in other calls (--duplex-slots)"
        self._slots = Lender(range(slots), busy)
        self._personas = personas
        self._voice = silence() if voice is None else voice

    @asynccontextmanager
    async def stream(
        self, instructions: str, ref_audio: Samples | None
    ) -> AsyncIterator["_Stream"]:
        voice = (self._voice if ref_audio is None else ref_audio)[: _LONGEST_VOICE_S * OUTPUT_RATE]
        if not self._personas:
            instructions, voice = "", silence()
        if len(instructions) > _LONGEST_PROMPT:
            raise InvalidInput(f"PersonaPlex takes at most {_LONGEST_PROMPT} characters of prompt")
        async with self._slots.borrow() as slot:
            connection = await self._worker.connect()
            args = {"slot": slot, "instructions": inert(instructions)}
            begun = await connection.call("begin", args, encode(voice, "float32"))
            stream = _Stream(self._batch, connection, slot)
            # The prompt is read in the shared steps, so calls under way do not wait for it.
            for _ in range(begun.fields["prompt_frames"]):
                await stream.step(silence(round(_PERIOD_S * OUTPUT_RATE)), muted=True)
            yield stream


@dataclass(frozen=True)
class _Stream:
    batch: Batch
    connection: Connection
    slot: int

    async def step(self, audio: Samples, muted: bool) -> Frame:
        return await self.batch.step(self.connection, self.slot, audio, muted)
