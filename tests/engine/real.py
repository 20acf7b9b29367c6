"""The real models, loaded once for all the tests that need speech made or heard."""

import asyncio
from functools import cache

import numpy as np

from antiphon.engine.asr.whisper.recognizer import load_whisper
from antiphon.engine.compute import ComputePool
from antiphon.engine.runtime.hub import default_cache_dir
from antiphon.engine.settings.speech import TtsSettings
from antiphon.engine.tts.piper.voice import load_piper
from antiphon.engine.tts.speech import SpeechOptions


@cache
def compute():
    return ComputePool()


@cache
def speaker():
    return load_piper(TtsSettings(), default_cache_dir(), compute())


@cache
def recognizer():
    return load_whisper("openai/whisper-base", default_cache_dir(), compute())


def chunks_of(text, voice=None, **options):
    async def read():
        chosen = SpeechOptions(**{"seed": 1, **options})
        return [chunk async for chunk in (voice or speaker()).speak(text, chosen)]

    return asyncio.run(read())


def say(text, voice=None, **options):
    """24 kHz."""
    return np.concatenate([chunk.audio for chunk in chunks_of(text, voice, **options)])
