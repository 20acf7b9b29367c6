"""Hibari, whose real weights come with its package."""

import asyncio
import sys

import numpy as np
import pytest
import soxr

from antiphon.engine.asr.base import TranscribeOptions, recognize
from antiphon.engine.compute import at_once
from antiphon.engine.errors import SetupError
from antiphon.engine.loading import open_speaker
from antiphon.engine.settings import EngineSettings
from tests.engine import real

TEXT = "Your table is ready near the window."


def load(**more):
    async def opened():
        settings = EngineSettings(tts_backend="hibari", **more)
        async with open_speaker(settings, real.compute()) as speaker:
            return speaker

    return asyncio.run(opened())


@pytest.mark.slow
def test_it_is_understood():
    audio = soxr.resample(real.say(TEXT, load()), 24_000, 16_000)
    heard = asyncio.run(recognize(real.recognizer(), audio, TranscribeOptions("en"), at_once))
    assert heard.text.strip() == TEXT


def test_its_words_span_its_audio_and_it_follows_speed_and_seed():
    speaker = load()
    audio = real.say(TEXT, speaker, seed=-1)
    words = [word for chunk in real.chunks_of(TEXT, speaker) for word in chunk.words]
    assert all(word.start_s < word.end_s for word in words)
    assert words[-1].end_s == pytest.approx(len(audio) / 24_000, abs=0.1)
    assert np.array_equal(audio, real.say(TEXT, speaker, seed=-1))
    assert len(real.say(TEXT, speaker, speed=0.5)) == pytest.approx(2 * len(audio), rel=0.2)


def test_the_start_names_a_missing_package_or_voice(monkeypatch):
    with pytest.raises(SetupError, match="one voice, heart"):
        load(voice="emma")
    monkeypatch.setitem(sys.modules, "hibari", None)
    with pytest.raises(SetupError, match=r"pip install 'antiphon\[hibari\]'"):
        load()
