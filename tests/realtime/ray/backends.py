"""Scripted back ends that replicas load by import path."""

import json
import os
from contextlib import asynccontextmanager

import numpy as np

from antiphon.engine.llm.base import Usage
from antiphon.engine.tts.voice import Framing
from tests.doubles.stages import ScriptedLlm, ToneAsr


class TellingLlm(ScriptedLlm):
    """Answers "Who?" with where it runs and what it has been told."""

    def __init__(self, host):
        super().__init__()
        self._host = host

    async def generate(self, request, due):
        said = [message.text for message in request.messages if message.role == "user"]
        facts = {
            "pid": os.getpid(),
            "host": self._host,
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
            "said": " ".join(said),
            "instructions": request.instructions,
        }
        yield json.dumps(facts) if said[-1].endswith("Who?") else "Here you are."
        yield Usage()


class HummingVoice:
    name, language, hints, sample_rate = "hum", None, frozenset(), 24_000
    framing = Framing(frame_s=0.1, smallest=1, steady=2)

    @asynccontextmanager
    async def open(self, words, options, due):
        yield _Hum(len(words))


class _Hum:
    def __init__(self, words):
        self.word_starts = [index * 0.1 for index in range(words + 1)]

    async def talk(self):
        for frame in self.word_starts[1:]:
            yield frame

    async def code2wav(self, frames):
        return np.full(2400 * len(frames), 0.2, "f")


def asr(settings, compute):
    return ToneAsr()


def llm(settings, compute):
    return TellingLlm(settings.host)


def tts(settings, compute):
    return HummingVoice()
