"""What the server under test runs on."""

import random
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from antiphon.engine.audio.pcm import Samples
from antiphon.engine.audio.vad import SileroVad, Vad, VadStream
from antiphon.engine.duplex.cascade import Cascade
from antiphon.engine.duplex.units.adapter import NativeDuplex
from antiphon.engine.loading import open_compute
from antiphon.engine.stages import Stages
from antiphon.engine.tts.speech import SpeechChunk
from antiphon.realtime.settings import ServerSettings
from tests.doubles.stages import LevelVoice, LoudnessVad, ScriptedLlm, ToneAsr, UnitModel

Double = TypeVar("Double")

REPLY = "Here is an answer that lasts for three whole seconds."
_NOISE = np.random.default_rng(0).normal(0, 0.15, 2**20).astype(np.float32)


def forgetful(double: Double) -> Double:
    """The doubles keep what they are given, for tests to read. Here that would be a leak."""
    for name, value in list(vars(double).items()):
        if value == []:
            setattr(double, name, deque(maxlen=0))
    return double


class SileroAtWork:
    """Runs Silero on every frame, but answers by loudness, since it takes no tone for speech."""

    def __init__(self) -> None:
        self._silero = SileroVad()

    def open(self) -> VadStream:
        return _SileroStreamAtWork(self._silero.open())

    async def score(self, stream: "_SileroStreamAtWork", frames: Samples) -> list[float]:
        await self._silero.score(stream.silero, frames)
        return _by_loudness(frames)


@dataclass
class _SileroStreamAtWork:
    silero: VadStream

    def score(self, frames: Samples) -> list[float]:
        self.silero.score(frames)
        return _by_loudness(frames)


def _by_loudness(frames: Samples) -> list[float]:
    return [0.9 * (float(frame @ frame) > 0.03**2 * len(frame)) for frame in frames]


class NoiseVoice(LevelVoice):
    """A steady level would not survive a telephone line, and so could have no echo."""

    async def speak(self, *arguments: Any, **options: Any) -> AsyncIterator[SpeechChunk]:
        async for chunk in super().speak(*arguments, **options):
            start = random.randrange(len(_NOISE) - len(chunk.audio))
            yield replace(chunk, audio=_NOISE[start : start + len(chunk.audio)])


class NativeModel:
    period_s = 1.0

    def converse(self, instructions: str, ref_audio: Samples | None) -> Any:
        return forgetful(UnitModel()).converse(instructions, ref_audio)


@asynccontextmanager
async def open_scripted(
    settings: ServerSettings, native: bool, silero: bool
) -> AsyncIterator[Stages]:
    with open_compute(settings) as compute:
        cascade = Cascade(forgetful(ScriptedLlm([REPLY])), compute)
        duplex = NativeDuplex(NativeModel()) if native else cascade
        vad: Vad = SileroAtWork() if silero else LoudnessVad()
        yield Stages(compute, vad, forgetful(ToneAsr()), duplex, NoiseVoice())
