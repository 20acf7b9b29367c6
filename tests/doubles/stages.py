"""Scripted stages. Each word is a tone of its own, so ASR reports just what reached it."""

import math
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace

import anyio
import numpy as np

from antiphon.engine.asr.base import PostProcessor, Recognition
from antiphon.engine.duplex.cascade import Cascade
from antiphon.engine.duplex.continuous import Frame
from antiphon.engine.duplex.frames.adapter import ContinuousDuplex
from antiphon.engine.duplex.judging import Judges
from antiphon.engine.duplex.native import NativeOutput
from antiphon.engine.duplex.units.adapter import NativeDuplex
from antiphon.engine.errors import InvalidInput
from antiphon.engine.llm.base import Usage
from antiphon.engine.stages import Stages, voice_apology
from antiphon.engine.tts.speech import SpeechChunk, Word
from tests.doubles.virtual_time import InlineCompute

NOISE = "*"
VOCABULARY = f"""{NOISE} hello what time is it tell me a story coffee with milk please yes no yeah
okay mm-hm right but wait stop go on i'd like to book um table one two three four five six seven
eight nine count the weather alpha bravo charlie delta haha thanks and then
thank you""".split()
WORD_S, SPOKEN_WORD_S = 0.25, 0.3
COUNT = (
    "one two three four five six seven eight nine ten, eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty."
)


def tones(text, rate=16_000):
    time = np.arange(round(WORD_S * rate)) / rate
    pitches = [400 + 40 * VOCABULARY.index(word) for word in text.split()]
    return np.concatenate([0.2 * np.sin(2 * np.pi * hz * time) for hz in pitches]).astype("f")


def words_in(audio):
    windows = audio[: len(audio) // 800 * 800].reshape(-1, 800)
    peaks = np.abs(np.fft.rfft(windows)).argmax(axis=1) * 20
    loud = np.sqrt(np.square(windows).mean(axis=1)) > 0.05
    indexes = [round((hz - 400) / 40) if on else 0 for hz, on in zip(peaks, loud, strict=True)]
    words, run = [], 0
    for position, index in enumerate(indexes):
        run = run + 1 if position and index == indexes[position - 1] else 1
        if run == 3 and 0 < index < len(VOCABULARY):
            words.append(VOCABULARY[index])
    return words


class LoudnessVad:
    def open(self):
        return LoudnessStream()

    async def score(self, stream, frames):
        await anyio.lowlevel.checkpoint()
        return stream.score(frames)


class LoudnessStream:
    def score(self, frames):
        return [0.9 if rms > 0.03 else 0.0 for rms in np.sqrt(np.square(frames).mean(axis=1))]


@dataclass
class ToneAsr:
    delay_s: float = 0.08
    error: Exception | None = None
    language: str = "en"
    heard: list = field(default_factory=list)
    options: list = field(default_factory=list)
    post_processor = PostProcessor

    def check(self, options):
        if "klingon" in options.possible_languages:
            raise InvalidInput("unknown language")

    async def decode(self, audio, options, due):
        self.heard.append(audio)
        self.options.append(options)
        await anyio.sleep(self.delay_s)
        if self.error:
            raise self.error
        yield Recognition(" ".join(words_in(audio)), self.language, 0.9)


@dataclass
class ScriptedLlm:
    """Gives `replies` in turn and then the last for ever. A reply is text or a list of parts, in
    which a number is a pause and an exception is raised."""

    replies: list = field(default_factory=lambda: ["Here you are."])
    supports_tools: bool = True
    token_s: float = 0.015
    requests: list = field(default_factory=list)
    words_written: int = 0

    def open(self):
        return self

    def prompt(self, index=-1):
        return [(message.role, message.text) for message in self.requests[index].messages]

    async def prepare(self, request, due):
        pass

    async def completeness(self, request, due):
        await anyio.sleep(self.token_s)
        last = request.messages[-1].text.split()[-1]
        return 0.001 if last in ("with", "a", "um", "to", "book", "tell", "what") else 0.8

    async def generate(self, request, due):
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append(request)
        for part in [reply] if isinstance(reply, str) else reply:
            if isinstance(part, Exception):
                raise part
            if isinstance(part, float):
                await anyio.sleep(part)
                continue
            for piece in re.findall(r"\s*\S+", part) if isinstance(part, str) else [part]:
                await anyio.sleep(self.token_s)
                self.words_written += 1
                yield piece
        yield Usage(10, 5)


async def _whole(text):
    yield text


@dataclass
class LevelVoice:
    """Speaks each word as 300 ms of one level, which tells the replies apart."""

    word_s: float = 0.01
    hang_after: float = math.inf
    streams: int = 0
    error: Exception | None = None
    language: str | None = None
    """The one that it was last asked to speak."""
    voices = (SimpleNamespace(name="level"),)

    async def speak(self, text, options, due=None):
        self.language = options.language
        self.streams += 1
        level, count = 0.1 + self.streams % 50 / 100, 0
        async for piece in _whole(text) if isinstance(text, str) else text:
            for word in re.findall(r"\s*\S+", piece):
                await anyio.sleep(math.inf if count >= self.hang_after else self.word_s)
                if self.error:
                    raise self.error
                timed = Word(word, count * SPOKEN_WORD_S, (count + 1) * SPOKEN_WORD_S)
                yield SpeechChunk(np.full(round(SPOKEN_WORD_S * 24_000), level, "f"), (timed,))
                count += 1


@dataclass
class UnitModel:
    """A native model that speaks for `reply_units` once a sound has been followed by quiet."""

    reply_units: float = 3
    work_s: float = 0.4
    period_s: float = 1.0
    always_listens: bool = False
    fail_at: int | None = None
    units: list = field(default_factory=list)
    times: list = field(default_factory=list)
    conversations: list = field(default_factory=list)

    @asynccontextmanager
    async def converse(self, instructions, ref_audio):
        self.conversations.append(instructions)
        self._asked, self._left = False, 0
        yield self

    async def step(self, unit):
        self.units.append(unit)
        self.times.append(anyio.current_time())
        await anyio.sleep(self.work_s)
        if len(self.units) == self.fail_at:
            raise RuntimeError("the worker died")
        if unit.interrupt:
            self._left = 0
        quiet = np.abs(unit.audio[-1600:]).max() < 0.03
        if not self._left:
            self._asked |= bool(unit.text) or np.abs(unit.audio).max() > 0.03
            if self._asked and quiet and not (unit.force_listen or self.always_listens):
                self._asked, self._left = False, self.reply_units
        if not self._left:
            return NativeOutput(listen=True)
        self._left -= 1
        audio = np.full(round(self.period_s * 24_000), 0.2, "f")
        return NativeOutput(False, " la la", audio, end_of_turn=not self._left)


@dataclass
class FrameModel:
    """A continuous model that speaks between the given times of each stream, unless muted."""

    speech_s: list = field(default_factory=list)
    work_s: float = 0.03
    fail_at: int | None = None
    heard: list = field(default_factory=list)
    muted: list = field(default_factory=list)
    times: list = field(default_factory=list)
    prompts: list = field(default_factory=list)
    period_s = 0.08

    @asynccontextmanager
    async def stream(self, instructions, ref_audio):
        self.prompts.append(instructions)
        self._first = len(self.heard)
        yield self

    async def step(self, audio, muted):
        at_s = (len(self.heard) - self._first) * self.period_s
        self.heard.append(audio)
        self.muted.append(muted)
        self.times.append(anyio.current_time())
        await anyio.sleep(self.work_s)
        if len(self.heard) == self.fail_at:
            raise RuntimeError("the worker died")
        if muted or not any(start <= at_s < end for start, end in self.speech_s):
            return Frame(np.zeros(1920, "f"))
        return Frame(np.resize(np.float32([0.2, -0.2]), 1920), " la")


@dataclass
class Script:
    llm: ScriptedLlm = field(default_factory=ScriptedLlm)
    asr: ToneAsr = field(default_factory=ToneAsr)
    voice: LevelVoice = field(default_factory=LevelVoice)
    native: UnitModel | None = None
    compute: object = field(default_factory=InlineCompute)
    vad: object = field(default_factory=LoudnessVad)
    continuous: object = None
    judges: Judges = field(default_factory=Judges)

    @asynccontextmanager
    async def load(self, settings):
        cascade = Cascade(self.llm, self.compute, self.judges)
        duplex = NativeDuplex(self.native) if self.native else cascade
        if self.continuous:
            duplex = ContinuousDuplex(self.continuous)
        apology = await voice_apology(LevelVoice(word_s=0), settings.apology)
        yield Stages(self.compute, self.vad, self.asr, duplex, self.voice, (), settings, apology)


def replying(*replies):
    return Script(ScriptedLlm(list(replies)))
