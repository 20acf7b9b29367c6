"""Other voices, cheap microphones and dictation, with real voice detection and Whisper."""

import anyio
import numpy as np
import pytest

from antiphon.engine.asr.base import TranscribeOptions
from antiphon.engine.asr.recording import transcribe_recording
from antiphon.engine.audio.resample import resample
from antiphon.engine.audio.vad import SileroVad
from tests.doubles.caller import AUDIO, DONE, STARTED, TRANSCRIBED
from tests.doubles.virtual_time import InlineCompute, on_virtual_time
from tests.e2e.acoustic import rig
from tests.e2e.acoustic.rig import RATE, STORY, at_level, real_call, spoken

pytestmark = pytest.mark.slow

REQUEST = "Please book a table for two people."


@on_virtual_time
async def test_a_television_neither_holds_the_turn_nor_interrupts_nor_is_transcribed():
    television = at_level(np.concatenate([c.audio for c in rig.recorded(STORY)]), -38)
    request = spoken(REQUEST)
    both = np.pad(television[: 8 * RATE], (RATE, 0))
    both[: len(request)] += request
    async with real_call(STORY, turn_taking={"echo_cancellation": False}) as caller:
        began = caller.now()
        await caller.say(both)
        assert caller.seen(AUDIO)[0]["at"] - began - len(request) / RATE < 2.5
        assert len(caller.seen(STARTED)) == 1 and not caller.seen(DONE)
        (transcript,) = caller.transcripts()
        assert transcript.rstrip(".").endswith("people")


@on_virtual_time
async def test_a_caller_who_drops_their_voice_is_still_heard():
    async with real_call() as caller:
        await caller.say(spoken(REQUEST))
        await caller.until(DONE)
        await caller.say(spoken("And we would like to sit by the window.", -35))
        assert "by the window" in (await caller.until(TRANSCRIBED, 2))["transcript"]


@on_virtual_time
async def test_stop_is_heard_through_a_microphone_with_an_offset():
    stop = spoken("Stop.")
    async with real_call(STORY) as caller:
        caller.room = lambda start_s, size, hiss=caller.room: hiss(start_s, size) + 0.01
        await caller.ask()
        await caller.until(AUDIO)
        await anyio.sleep(1.5)
        await caller.say(stop * 0.1 / np.abs(stop).max())
        await caller.until(STARTED, within_s=2)


@pytest.mark.parametrize("way", ["committed", "uploaded"])
@on_virtual_time
async def test_very_quiet_speech_is_transcribed(way):
    speech = spoken(REQUEST, -55)
    if way == "uploaded":
        audio, options = resample(speech, RATE, 16_000), TranscribeOptions()
        heard = transcribe_recording(audio, rig.whisper(), SileroVad(), InlineCompute(), options)
        text = "".join([passage.text async for passage in heard])
    else:
        async with real_call(microphone=False, turn_detection=None) as caller:
            await caller.append(speech)
            text = (await caller.request("input_audio_buffer.commit", TRANSCRIBED))["transcript"]
    assert "book a table" in text


@on_virtual_time
async def test_a_spelled_address_is_one_turn():
    parts = ["My email is", "B, L, U.", "F, O, X.", "At example", "dot com."]
    gap = np.zeros(round(0.7 * RATE), "f")
    async with real_call() as caller:
        await caller.say(np.concatenate([each for part in parts for each in (spoken(part), gap)]))
        await caller.until(DONE)
        await anyio.sleep(3)
        (transcript,) = caller.transcripts()
        assert "email" in transcript and "x" in transcript.lower() and "com" in transcript
