"""Real voice detection, echo cancelling and Whisper, in calls on virtual time.

The assistant speaks in one Piper voice and the caller in another. Both are made before the call.
"""

import functools
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import anyio
import numpy as np

from antiphon.engine.asr.whisper.recognizer import load_whisper
from antiphon.engine.audio.vad import SileroVad
from antiphon.engine.runtime.hub import default_cache_dir
from antiphon.engine.settings.speech import TtsSettings
from antiphon.engine.tts.piper.voice import load_piper
from tests.doubles.caller import calling
from tests.doubles.stages import Script, ScriptedLlm
from tests.doubles.virtual_time import InlineCompute
from tests.engine import real

RATE = 24_000
STORY = (
    "The harbour town woke slowly on the morning of the great spring fair, as farmers brought "
    "their carts down from the hills and the bakers opened their shutters along the quay. "
    "Children ran between the stalls while the old fishermen mended their nets in the sun, and "
    "nobody noticed the small grey ship that had anchored beyond the lighthouse in the night."
)


class SlowWhisper:
    """Each reading takes as much virtual time as it does on a laptop."""

    def __init__(self):
        self._whisper = load_whisper("openai/whisper-base", default_cache_dir(), InlineCompute())
        self.check, self.post_processor = self._whisper.check, self._whisper.post_processor

    async def decode(self, audio, options, due):
        await anyio.sleep(0.14)
        async for recognition in self._whisper.decode(audio, options, due):
            yield recognition


whisper = functools.cache(SlowWhisper)


@functools.cache
def _callers_voice():
    return load_piper(TtsSettings(voice="en_US-john-medium"), default_cache_dir(), real.compute())


def _outside_the_loop(make):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(make).result()


@functools.cache
def spoken(text, decibels=-23):
    audio = _outside_the_loop(lambda: real.say(text, _callers_voice()))
    return at_level(audio, decibels)


def at_level(audio, decibels):
    return (audio * 10 ** (decibels / 20) / np.sqrt(np.square(audio).mean())).astype("f")


class RecordedVoice:
    def __init__(self, text):
        self._chunks = recorded(text)

    async def speak(self, text, options, due=None):
        async for _ in text:
            pass
        for chunk in self._chunks:
            yield chunk


@functools.cache
def recorded(text):
    return _outside_the_loop(lambda: real.chunks_of(text))


@asynccontextmanager
async def real_call(reply="Very well.", **session):
    llm = ScriptedLlm([reply], token_s=0.001)
    script = Script(llm, whisper(), RecordedVoice(reply), vad=SileroVad())
    session = {"turn_taking": {"echo_cancellation": True}} | session
    async with calling(script, **session) as caller:
        hiss = np.random.default_rng(0)
        caller.room = lambda _, size: hiss.normal(0, 10 ** (-62 / 20), size)
        caller.llm = llm
        yield caller


def add_loudspeaker(caller, decibels, delay_s, reverb):
    path = np.ones(1)
    if reverb:
        tail = np.arange(RATE // 5) / RATE
        path = np.append(1, 0.03 * np.random.default_rng(1).normal(size=len(tail)) * 1e-6**tail)
    path = np.pad(path / np.linalg.norm(path) * 10 ** (decibels / 20), (round(delay_s * RATE), 0))
    hiss = caller.room

    def room(start_s, size):
        first = round(start_s * RATE) - len(path)
        played = np.zeros(len(path) + size)
        for begins_s, _, audio in caller.playback():
            at = round(begins_s * RATE) - first
            part = audio[max(0, -at) : max(0, len(played) - at)]
            played[max(0, at) :][: len(part)] = part
        spectrum = np.fft.rfft(played) * np.fft.rfft(path, len(played))
        return hiss(start_s, size) + np.fft.irfft(spectrum, len(played))[-size:]

    caller.room = room
