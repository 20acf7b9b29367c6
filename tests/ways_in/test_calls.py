"""What holds for a call on every way in, over real sockets with scripted stages."""

import gc
import weakref
from copy import copy

import pytest

from benchmarks.ways_in.callers import WAYS
from tests.doubles.stages import Script, tones
from tests.wire.sockets import eventually, serving

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("way", ["realtime", "live", "twilio", "webrtc"])
async def test_a_call_is_counted_and_its_model_state_is_freed_without_a_collection(way):
    script, chats = Script(), weakref.WeakValueDictionary()

    def open_chat():
        chats[len(chats)] = chat = copy(script.llm)
        return chat

    script.llm.open = open_chat
    gc.disable()
    try:
        async with serving(script, phone_greeting="") as server:
            async with WAYS[way](server.url) as caller:
                await caller.first_sound(after=await caller.say(tones("hello", 24_000)))
                assert chats and server.metric("sessions") == 1
            await eventually(lambda: not chats, within_s=10)
            assert server.metric("reply_seconds_count", stage="total") == 1
    finally:
        gc.enable()
