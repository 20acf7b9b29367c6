"""Qwen3-TTS 12Hz, in a worker. A frame is 16 codec tokens and lasts 80 ms.

Frames come up from the worker's talker one by one, and go back down to its code2wav in the
chunks that the speaker chooses.
"""

import itertools
import math
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager

from antiphon.engine.audio.pcm import PcmDecoder, Samples
from antiphon.engine.backend import ModelFiles, load_in_thread
from antiphon.engine.compute import Compute, Due
from antiphon.engine.compute.priority import urgency_of
from antiphon.engine.runtime.gpu import report_slots, require_device
from antiphon.engine.settings import EngineSettings
from antiphon.engine.tts.qwen3.checkpoints import FILES, find_checkpoints
from antiphon.engine.tts.qwen3.tasks import Role, cast_roles
from antiphon.engine.tts.reference import read_reference
from antiphon.engine.tts.speaker import Speaker
from antiphon.engine.tts.speaking_rate import SpeakingRate
from antiphon.engine.tts.speech import SpeechOptions
from antiphon.engine.tts.text.clauses import joined_words
from antiphon.engine.tts.voice import Framing
from antiphon.engine.workers.connection import Connection
from antiphon.engine.workers.environments import QWEN3_TTS, find_python
from antiphon.engine.workers.worker import Worker, WorkerSpec, open_worker

Codes = list[int]

_DECODER_WINDOW = 72
_clause_numbers = itertools.count()


@asynccontextmanager
async def open_backend(settings: EngineSettings, compute: Compute) -> AsyncIterator[Speaker]:
    require_device(settings.device)
    python = find_python(settings.tts_python, "--tts-python", settings.cache_dir, QWEN3_TTS)
    reference = await read_reference(settings.ref_audio, compute) if settings.ref_audio else None
    checkpoints = await load_in_thread(find_checkpoints, settings.tts)
    roles = cast_roles(checkpoints, settings, reference)
    spec = WorkerSpec(
        "Qwen3-TTS",
        python,
        ".qwen3_tts",
        {
            "checkpoints": [str(each.folder) for each in checkpoints.values()],
            "device": settings.device,
            "threads": compute.threads,
            "context": _left_context(settings),
        },
        settings.worker_start_timeout_s,
        settings.stage_timeout_s,
        if_incomplete=f"run `antiphon models install {QWEN3_TTS.name}`",
        if_full="free some, or give --tts fewer or smaller checkpoints",
    )
    async with open_worker(spec) as worker:
        report_slots(spec.name, worker.facts["slots"], worker.facts["capture_failure"])
        voices = [Qwen3Voice(role, worker) for role in roles]
        kinds = {v.role.task: v for v in reversed(voices) if v.role.self_sufficient}
        yield Speaker(voices, settings, to_warm=list(kinds.values()))


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(source, patterns=FILES) for source in settings.tts]


def _left_context(settings: EngineSettings) -> int | None:
    """None for the stateful decoder."""
    mode = settings.code2wav_mode
    context = settings.code2wav_context
    if mode == "stateful" or (mode is None and context is None):
        return None
    return _DECODER_WINDOW if context is None else context


class Qwen3Voice:
    """One of the worker's voices."""

    language = None

    def __init__(self, role: Role, worker: Worker) -> None:
        self.role = role
        self.name = role.name
        self.hints = role.hints
        self.sample_rate: int = worker.facts["sample_rate"]
        frame_s = worker.facts["frame_samples"] / self.sample_rate
        self.framing = Framing(frame_s, smallest=2, steady=25)
        self.speaking_rate = SpeakingRate()
        self._worker = worker

    @asynccontextmanager
    async def open(
        self, words: Sequence[str], options: SpeechOptions, due: Due
    ) -> AsyncGenerator["_Segment"]:
        segment = _Segment(self, await self._worker.connect(), words, options, due)
        try:
            yield segment
        finally:
            segment.close()


class _Segment:
    """Owns one clause while it is being spoken."""

    def __init__(
        self,
        voice: Qwen3Voice,
        connection: Connection,
        words: Sequence[str],
        options: SpeechOptions,
        due: Due,
    ) -> None:
        self._voice = voice
        self._connection = connection
        self._words = words
        self._due = due
        self._request = voice.role.request(joined_words(words), options)
        self._number = next(_clause_numbers)
        self._lead: list[Codes] = []
        self.word_starts = voice.speaking_rate.word_starts(words)

    async def talk(self) -> AsyncGenerator[Codes]:
        count = 0
        due = urgency_of(self._due)
        items = self._connection.stream("talk", *self._request, lane="talker", due=due)
        async with aclosing(items):
            async for fields, _ in items:
                self._lead = fields.get("lead", self._lead)
                if "frame" in fields:
                    count += 1
                    yield fields["frame"]
        self._voice.speaking_rate.learn(self._words, count * self._voice.framing.frame_s)

    async def code2wav(self, frames: Sequence[Codes]) -> Samples:
        args = {"clause": self._number, "frames": list(frames), "lead": self._lead}
        self._lead = []
        due = urgency_of(self._due)
        decoded = await self._connection.call("decode", args, lane="codec", due=due)
        return PcmDecoder("float32").decode(decoded.payload)

    def close(self) -> None:
        self._connection.post("close", {"clause": self._number}, lane="codec", due=[math.inf])
