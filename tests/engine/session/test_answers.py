"""After a question, the words that would be a backchannel or an order are its answer."""

import anyio
import pytest

from tests.doubles.caller import AUDIO, DONE, calling
from tests.doubles.stages import COUNT, replying
from tests.doubles.virtual_time import on_virtual_time

OFFER = "Is ten thirty okay? If so, I will book it for you right now."


async def answer(reply, word, after_s):
    script = replying(reply, " Done.")
    async with calling(script) as caller:
        await caller.request("response.create", AUDIO)
        await anyio.sleep(after_s)
        await caller.say(word)
        await anyio.sleep(12)
    answered = caller.spoken().endswith(" Done.")
    assert not answered or script.llm.prompt()[-1] == ("user", word)
    assert caller.seen(DONE)
    return answered


@pytest.mark.parametrize("after_s", [1.0, 1.4, 3.0, 4.8])
@pytest.mark.parametrize("word", ["yes", "yeah", "no", "stop"])
@on_virtual_time
async def test_an_answer_is_a_turn_though_the_reply_goes_on_or_has_ended(word, after_s):
    assert await answer(OFFER, word, after_s)


@pytest.mark.parametrize(("word", "answered"), [("stop", True), ("wait", False)])
@on_virtual_time
async def test_stop_answers_a_question_that_has_just_ended(word, answered):
    assert await answer("Shall I stop the music, or skip this song?", word, 3.3) is answered


@pytest.mark.parametrize(
    ("reply", "after_s"), [(f"{COUNT} Is that okay? Good.", 1), (f"Why? {COUNT} {COUNT}", 8)]
)
@on_virtual_time
async def test_yeah_before_a_question_or_long_after_it_is_only_a_backchannel(reply, after_s):
    assert not await answer(reply, "yeah", after_s)
