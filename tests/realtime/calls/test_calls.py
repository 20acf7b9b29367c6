"""What holds for a call on every way in, over real sockets with scripted stages."""

import gc
import weakref
from copy import copy

import pytest
import soundfile
import soxr

from benchmarks.ways_in import WAYS
from tests.doubles.stages import Script, tones, words_in
from tests.realtime.recording.test_call_records import recording_to, the_recording
from tests.realtime.sockets import eventually, serving
from tests.server_process import free_port

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("way", ["realtime", "live", "twilio", "sip", "webrtc"])
async def test_a_call_is_counted_and_recorded_and_then_freed_without_a_collection(way, tmp_path):
    script, chats = Script(), weakref.WeakValueDictionary()

    def open_chat():
        chats[len(chats)] = chat = copy(script.llm)
        return chat

    script.llm.open = open_chat
    gc.disable()
    try:
        ports = dict.fromkeys(("port", "sip_port"), free_port())
        async with serving(script, phone_greeting="", **ports, **recording_to(tmp_path)) as server:
            async with WAYS[way](server.url) as caller:
                await caller.first_sound(after=await caller.say(tones("hello", 24_000)))
                assert chats and server.metric("sessions") == 1
            await eventually(lambda: not chats, within_s=10)
            assert server.metric("reply_seconds_count", stage="total") == 1
    finally:
        gc.enable()
    audio, rate = soundfile.read(the_recording(tmp_path).folder / "audio.wav", dtype="float32")
    assert words_in(soxr.resample(audio[:, 0], rate, 16_000)) == ["hello"]
    assert audio[:, 1].max() > 0.05
