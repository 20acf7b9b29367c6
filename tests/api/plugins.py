"""A back end of each kind, written against release 0.1.0's manual. Never update these."""

from contextlib import asynccontextmanager

import numpy as np

from antiphon.engine.asr.base import PostProcessor, Recognition
from antiphon.engine.duplex.base import Capabilities, Decision, Step
from antiphon.engine.duplex.native import NativeOutput
from antiphon.engine.errors import InvalidInput, SetupError, StageError
from antiphon.engine.llm.base import Usage
from antiphon.engine.tts.voice import Framing


class Ear:
    post_processor = PostProcessor

    def __init__(self, settings, compute):
        self.compute = compute

    def check(self, options):
        if options.language == "la":
            raise InvalidInput("no Latin")

    async def decode(self, audio, options, due):
        yield Recognition(await self.compute.run(lambda: "Good morning.", due), "en")


class Parrot:
    supports_tools = False

    def open(self):
        return self

    async def generate(self, request, due):
        said = [message.text for message in request.messages if message.role == "user"]
        if not said:
            raise StageError("nothing to repeat")
        yield "You said: "
        yield said[-1]
        yield Usage()

    async def prepare(self, request, due):
        pass

    async def completeness(self, request, due):
        return None


async def parrot(settings, compute):
    return Parrot()


class Clause:
    def __init__(self, words):
        self.word_starts = [index / 10 for index in range(len(words) + 1)]

    async def talk(self):
        for frame in self.word_starts[1:]:
            yield frame

    async def code2wav(self, frames):
        return np.sin(np.arange(2400 * len(frames), dtype=np.float32) / 10) / 4


class Hum:
    name = "hum"
    language = None
    hints = frozenset()
    sample_rate = 24_000
    framing = Framing(0.1, 1, 4)

    @asynccontextmanager
    async def open(self, words, options, due):
        yield Clause(words)


@asynccontextmanager
async def voices(settings, compute):
    yield [Hum()]


class Native:
    period_s = 0.1

    def __init__(self, settings, compute):
        self.heard_a_sound = False

    @asynccontextmanager
    async def converse(self, instructions, ref_audio):
        yield self

    async def step(self, unit):
        loud = np.abs(unit.audio).max() > 0.05
        self.heard_a_sound |= loud
        if loud or unit.force_listen or not self.heard_a_sound:
            return NativeOutput(listen=True)
        self.heard_a_sound = False
        return NativeOutput(False, "Natively.", np.full(2400, 0.1, np.float32), end_of_turn=True)


class OwnTurns:
    capabilities = Capabilities(period_s=0.1)
    wants_silence = False
    buffered_s = backlog_s = 0.0

    def __init__(self, settings, compute):
        self.history = ()

    def open(self, jobs, config):
        self.jobs = jobs
        return self

    def configure(self, config):
        pass

    def remember(self, history):
        self.history = history

    def add_text(self, text):
        pass

    def step(self, unit):
        if unit.floor.answer_due and unit.floor.unanswered and not unit.floor.replying:
            return Step("my_turn", (Decision.SPEAK,))
        return None

    async def reply(self, request, due):
        yield f"I remember: {self.history[-1].text}"
        yield Usage()

    def interrupt(self):
        pass


def unloadable(settings, compute):
    raise SetupError("the weights are missing")
