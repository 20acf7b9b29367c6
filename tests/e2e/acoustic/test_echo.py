import anyio
import pytest

from tests.doubles.caller import AUDIO, DONE, STARTED
from tests.doubles.virtual_time import on_virtual_time
from tests.e2e.acoustic.rig import STORY, add_loudspeaker, real_call, spoken

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("reverb", [False, True], ids=["dry", "reverb"])
@pytest.mark.parametrize("delay_s", [0.06, 0.2, 0.5])
@pytest.mark.parametrize("decibels", [-10, -20, -30])
@on_virtual_time
async def test_its_own_voice_does_not_interrupt_it_and_stop_still_does(decibels, delay_s, reverb):
    async with real_call(STORY) as caller:
        add_loudspeaker(caller, decibels, delay_s, reverb)
        await caller.ask()
        await caller.until(AUDIO)
        await anyio.sleep(7)
        assert not caller.seen(STARTED) and not caller.seen(DONE) and not caller.transcripts()
        assert sum(caller.gaps()) < 1.5
        await caller.say(spoken("Stop!"))
        await anyio.sleep(1.5)
        assert caller.statuses() == ["cancelled"]


@pytest.mark.parametrize("delay_s", [0.7, 1.2])
@on_virtual_time
async def test_a_late_echo_leaves_the_reply_whole_and_makes_no_turn(delay_s):
    async with real_call("Thanks for calling. This is the clinic. How can I help you?") as caller:
        add_loudspeaker(caller, -15, delay_s, reverb=True)
        await caller.ask()
        await anyio.sleep(8)
        assert caller.statuses() == ["completed"] and not caller.seen(STARTED)
        assert not caller.gaps()


@pytest.mark.parametrize("after_s", [0.0, 0.2, 0.6])
@on_virtual_time
async def test_with_no_echo_a_word_at_the_start_of_the_first_reply_is_heard(after_s):
    async with real_call(STORY) as caller:
        await anyio.sleep(1)
        await caller.ask()
        await caller.until(AUDIO)
        await anyio.sleep(after_s)
        await caller.say(spoken("Stop!", -30))
        await anyio.sleep(2)
        assert caller.statuses()[:1] == ["cancelled"] and "stop" in caller.transcripts()[0].lower()


@on_virtual_time
async def test_without_the_canceller_the_same_room_disturbs_the_reply():
    async with real_call(STORY, turn_taking={"echo_cancellation": False}) as caller:
        add_loudspeaker(caller, -10, 0.2, reverb=True)
        await caller.ask()
        await anyio.sleep(7)
        assert caller.seen(STARTED) or sum(caller.gaps()) > 1.5


@on_virtual_time
async def test_the_echo_of_a_replys_last_words_is_no_turn():
    async with real_call("The shop opens at nine and closes at five.") as caller:
        add_loudspeaker(caller, -15, 0.2, reverb=True)
        await caller.ask()
        await anyio.sleep(8)
        assert caller.statuses() == ["completed"] and not caller.seen(STARTED)


@on_virtual_time
async def test_a_microphone_that_opens_in_mid_reply_is_heard():
    async with real_call(STORY) as caller:
        caller.muted = True
        await caller.ask()
        await anyio.sleep(3)
        caller.muted = False
        await caller.say(spoken("What time is it in London?"))
        await anyio.sleep(2)
        assert caller.statuses()[0] == "cancelled" and "London" in caller.transcripts()[0]


@pytest.mark.parametrize("after_s", [0.1, 0.3, 0.5])
@on_virtual_time
async def test_a_quiet_caller_who_talks_into_the_start_of_the_first_reply_is_heard(after_s):
    async with real_call(STORY) as caller:
        await caller.ask()
        await caller.until(AUDIO)
        await anyio.sleep(after_s)
        await caller.say(spoken("And also a large coffee with milk.", -33))
        await anyio.sleep(2)
        assert caller.statuses()[:1] == ["cancelled"]
        assert "large coffee with milk" in caller.transcripts()[0]


@on_virtual_time
async def test_a_spoken_backchannel_lets_the_reply_go_on():
    async with real_call(STORY) as caller:
        await caller.ask()
        await anyio.sleep(3)
        await caller.say(spoken("Okay."))
        await caller.until(DONE)
        assert caller.statuses() == ["completed"] and not caller.seen(STARTED)
        assert len(caller.gaps()) == 1
