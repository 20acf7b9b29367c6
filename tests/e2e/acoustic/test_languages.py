"""Callers who do not speak English, voiced by the espeak-ng program."""

import io
import subprocess

import anyio
import pytest
import soundfile

from antiphon.engine.audio.resample import resample
from tests.doubles.caller import AUDIO, STARTED, TRANSCRIBED
from tests.doubles.virtual_time import on_virtual_time
from tests.e2e.acoustic.rig import RATE, STORY, at_level, real_call

pytestmark = pytest.mark.slow


def espeak(text, language):
    command = ["espeak-ng", "-v", language, "-s", "150", "--stdout", text]
    wav = subprocess.run(command, capture_output=True, check=True).stdout
    audio, rate = soundfile.read(io.BytesIO(wav), dtype="float32")
    return at_level(resample(audio, rate, RATE), -23)


@on_virtual_time
async def test_a_call_that_began_in_spanish_is_judged_in_spanish():
    async with real_call(STORY) as caller:
        await caller.say(espeak("Buenos días, quiero reservar una mesa para dos personas.", "es"))
        await caller.until(AUDIO)
        await anyio.sleep(2)
        await caller.say(espeak("Muchas gracias.", "es"))
        await anyio.sleep(2)
        assert len(caller.seen(STARTED)) == 1
        await caller.say(espeak("No, no, gracias.", "es"))
        await caller.until(TRANSCRIBED, 2)
        first, second = caller.transcripts()
        assert "una mesa" in first and "gracias" in second.lower()
