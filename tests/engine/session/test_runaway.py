"""Replies of a model that loops."""

import itertools

import anyio
import pytest

from antiphon.engine.settings.speech import TtsSettings
from antiphon.engine.tts.speaker import Speaker
from tests.doubles.caller import DONE, calling
from tests.doubles.stages import Script, ScriptedLlm
from tests.doubles.virtual_time import VirtualClock, on_virtual_time
from tests.engine.tts.doubles import HummingVoice


def looping(piece, token_s):
    class Looping(ScriptedLlm):
        async def generate(self, request, due):
            for text in itertools.chain(["Hello. "], itertools.repeat(piece)):
                await anyio.sleep(token_s)
                yield text

    return Script(Looping(), voice=Speaker([HummingVoice()], TtsSettings(), VirtualClock()))


@pytest.mark.parametrize("token_s", [0.001, 0.2])
@pytest.mark.parametrize("piece", ["😀", "😀 ", ". ", "\n", "<b> ", "[laughs] ", "** "])
@on_virtual_time
async def test_a_reply_that_goes_on_without_a_sound_fails_in_good_time(piece, token_s):
    async with calling(looping(piece, token_s), microphone=False) as caller:
        await caller.ask()
        done = await caller.until(DONE, within_s=45)
    assert done["response"]["status_details"]["error"]["code"] == "llm_failed"


@pytest.mark.parametrize("size", [1_000, 1_000_000])
@on_virtual_time
async def test_a_text_reply_ends_at_the_longest_text_that_an_item_may_have(size):
    async with calling(looping("a" * size, 0.01), microphone=False) as caller:
        await caller.ask(output_modalities=["text"])
        response = (await caller.until(DONE))["response"]
    assert response["status"] == "incomplete"
    assert len(response["output"][0]["content"][0]["text"]) == 65_536
