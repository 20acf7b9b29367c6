"""A call that the agent or the server ends is not cut off in mid-word."""

import anyio
import pytest

from tests.doubles.caller import AUDIO, DUPLEX, GA, calling
from tests.doubles.stages import COUNT, Script, ToneAsr, replying, tones
from tests.doubles.virtual_time import on_virtual_time


async def closed_at(caller):
    while caller.close_code is None:
        assert caller.now() < 60
        await anyio.sleep(0.01)
    return caller.now()


@pytest.mark.parametrize("path", [GA, DUPLEX])
@on_virtual_time
async def test_the_goodbye_plays_to_its_end_and_nothing_follows_it(path):
    async with calling(replying("One moment please."), path) as caller:
        await caller.request("response.create", AUDIO)
        await caller.send("session.close", say=f" {COUNT}")
        await anyio.sleep(2)
        await caller.say("what time is it")
        assert "ending" in (await caller.refusal("response.create"))["message"]
        assert await closed_at(caller) == pytest.approx(caller.playback()[-1][1], abs=0.03)
    assert (caller.spoken(), caller.close_code) == (f"One moment please. {COUNT}", 1000)
    assert caller.statuses() == ["completed"] * 2


@on_virtual_time
async def test_closing_after_playback_ends_a_quiet_call_at_once():
    async with calling(path=DUPLEX) as caller:
        await caller.send("session.close", after_playback=True)
        assert await closed_at(caller) < 0.1
    assert caller.types()[-1] == "session.closed"


@pytest.mark.parametrize(("reply", "ends_s"), [("Hi.", 4), (COUNT, 6), (f"{COUNT} " * 9, 24)])
@on_virtual_time
async def test_a_call_ends_at_its_maximum_length_after_the_reply_in_progress(reply, ends_s):
    async with calling(replying(reply), settings={"max_call_s": 4}) as caller:
        await caller.send("response.create")
        assert await closed_at(caller) == pytest.approx(ends_s, abs=0.2)
    assert caller.seen("error")[0]["error"]["code"] == "session_expired"


@pytest.mark.parametrize("ending", ["max_call_s", "drain_s"])
@on_virtual_time
async def test_a_long_append_does_not_put_off_the_end_of_its_call(ending):
    script = Script(asr=ToneAsr(delay_s=15))
    async with calling(script, settings={ending: 10}, microphone=False) as caller:
        await caller.append(tones("one two " * 300, caller.rate))
        if ending == "drain_s":
            await anyio.sleep(0.1)
            await caller.server.app.state.switchboard.drain()
        assert await closed_at(caller) < 11
