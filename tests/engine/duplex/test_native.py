"""A model that decides for itself when to speak, behind the same runner."""

import math

import anyio

from tests.doubles.caller import AUDIO, DONE, DUPLEX, STARTED, calling
from tests.doubles.stages import Script, UnitModel
from tests.doubles.virtual_time import on_virtual_time


@on_virtual_time
async def test_the_model_answers_before_any_commit_and_asr_supplies_the_transcript():
    script = Script(native=UnitModel())
    async with calling(script, instructions="Be brief.") as caller:
        await caller.say("what time is it")
        await anyio.sleep(8)
    assert (caller.transcripts(), caller.statuses()) == (["what time is it"], ["completed"])
    assert (caller.spoken(), caller.gaps()) == (" la la" * 3, [])
    assert script.native.conversations == ["Be brief."]


@on_virtual_time
async def test_an_interruption_reaches_the_model_and_its_speech_in_flight_is_dropped():
    script = Script(native=UnitModel(reply_units=math.inf))
    async with calling(script) as caller:
        await caller.say("hello")
        await caller.until(AUDIO)
        await anyio.sleep(1)
        await caller.say("stop")
        await anyio.sleep(10)
    assert caller.statuses() == ["cancelled"] and len(caller.seen("response.created")) == 1
    assert sum(unit.interrupt for unit in script.native.units) >= 1


@on_virtual_time
async def test_a_backchannel_does_not_stop_it():
    async with calling(Script(native=UnitModel(reply_units=5))) as caller:
        await caller.say("hello")
        await caller.until(AUDIO)
        await anyio.sleep(1)
        await caller.say("yeah")
        await caller.until(DONE)
    assert (caller.statuses(), len(caller.seen(STARTED))) == (["completed"], 1)


@on_virtual_time
async def test_forced_listening_covers_the_first_units():
    script = Script(native=UnitModel())
    async with calling(script, DUPLEX, extra_body={"force_listen_count": 3}) as caller:
        await caller.say("hello")
        await caller.until(AUDIO)
    assert [unit.force_listen for unit in script.native.units] == [True, True, True, False]


@on_virtual_time
async def test_without_turn_detection_it_listens_until_asked():
    async with calling(Script(native=UnitModel()), turn_detection=None) as caller:
        await caller.say("hello")
        await anyio.sleep(5)
        assert not caller.seen(AUDIO)
        await caller.send("input_audio_buffer.commit")
        await caller.request("response.create", DONE)
    assert caller.statuses() == ["completed"]


@on_virtual_time
async def test_typed_text_reaches_it_and_given_text_is_spoken_by_the_voice():
    script = Script(native=UnitModel(reply_units=1))
    async with calling(script, microphone=False) as caller:
        await caller.request("response.create", DONE, response={"say": "Welcome."})
        await caller.ask("Hi.")
        await caller.until(DONE, 2)
    assert (caller.spoken(), script.native.units[0].text) == ("Welcome. la la", "Hi.")


@on_virtual_time
async def test_a_model_that_listens_for_ever_fails_the_turn_and_the_next_one_works():
    script = Script(native=UnitModel(always_listens=True))
    async with calling(script) as caller:
        await caller.say("hello")
        await caller.until(DONE, within_s=15)
        assert caller.server.metric("errors_total", stage="duplex") == 1
        script.native.always_listens = False
        await caller.say("hello")
        await caller.until(DONE, 2)
    assert caller.statuses() == ["failed", "completed"]


@on_virtual_time
async def test_a_crash_fails_only_the_response_in_progress():
    script = Script(native=UnitModel(fail_at=2))
    async with calling(script) as caller:
        await caller.say("hello")
        await anyio.sleep(4)
        await caller.say("hello")
        await caller.until(DONE, 2)
    assert (caller.statuses(), len(script.native.conversations)) == (["failed", "completed"], 2)
