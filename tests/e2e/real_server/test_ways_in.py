"""Each way in carries a spoken turn and a barge-in, with the default models."""

import io
import re

import anyio
import httpx
import numpy as np
import pytest
import soundfile

from benchmarks.ways_in import WAYS
from tests.realtime.conftest import no_unexpected_traceback

__all__ = ["no_unexpected_traceback"]

pytestmark = [pytest.mark.anyio, pytest.mark.long]


def interruptions(server):
    log = httpx.get(f"{server.http_url}/metrics", trust_env=False).text
    found = re.search(r'antiphon_responses_total\{outcome="interrupted"\} (\S+)', log)
    return float(found[1]) if found else 0


def transcript(server, audio, rate):
    soundfile.write(file := io.BytesIO(), audio, rate, format="WAV")
    url = f"{server.http_url}/v1/audio/transcriptions"
    files = {"file": file.getvalue()}
    return httpx.post(url, files=files, trust_env=False, timeout=120).json()["text"]


@pytest.mark.parametrize("way", ["live", "twilio", "telnyx", "webrtc"])
async def test_a_spoken_turn_and_a_barge_in(way, real_server, voiced):
    question = voiced("What is the capital of France?")
    request = voiced("Tell me a long story about a fox.")
    stop = voiced("Stop talking, please.")
    async with WAYS[way](real_server.ws_url) as caller:
        if way in ("twilio", "telnyx"):
            await caller.first_sound(after=0)
            await caller.wait_for_quiet(1)
        asked = await caller.say(question)
        await caller.first_sound(after=asked)
        await caller.wait_for_quiet(1)
        answer = [sound.audio for sound in caller.played if sound.start > asked]

        await caller.first_sound(after=await caller.say(request))
        before = interruptions(real_server)
        await caller.say(stop)
        with anyio.fail_after(30):
            while interruptions(real_server) == before:
                await anyio.sleep(0.2)
            await caller.wait_for_quiet(0.5)
    assert "Paris" in transcript(real_server, np.concatenate(answer), caller.rate)
