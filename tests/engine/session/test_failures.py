"""A stage that fails is reported to the client, and is never dead air for the caller."""

import anyio
import pytest

from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import Usage
from antiphon.engine.settings import EngineSettings
from tests.doubles.caller import (
    AUDIO,
    DONE,
    NOT_TRANSCRIBED,
    calling,
)
from tests.doubles.stages import COUNT, Script, ScriptedLlm, ToneAsr, replying
from tests.doubles.virtual_time import on_virtual_time

APOLOGY = EngineSettings().apology
DOWN = StageError("it is down")


@pytest.mark.parametrize("session", [{}, {"input_audio_transcription": None}])
@on_virtual_time
async def test_a_turn_that_cannot_be_transcribed_is_reported_and_apologized_for(session):
    script = Script(asr=ToneAsr(error=DOWN))
    async with calling(script, **session) as caller:
        end = await caller.say("what time is it")
        await caller.until(DONE)
    assert caller.seen(NOT_TRANSCRIBED)[0]["error"]["code"] == "asr_failed"
    assert (caller.spoken(), script.llm.requests) == (APOLOGY, [])
    assert caller.seen(AUDIO)[0]["at"] - end < 1.5


@on_virtual_time
async def test_speech_still_stops_a_reply_while_the_recognizer_is_down():
    script = replying(COUNT)
    script.asr.error = DOWN
    async with calling(script) as caller:
        await caller.request("response.create", AUDIO)
        await caller.say("stop")
        await caller.until(NOT_TRANSCRIBED)
    assert caller.statuses()[0] == "cancelled"


@on_virtual_time
async def test_one_failure_of_the_recognizer_is_mended_by_a_retry():
    class FailsOnce(ToneAsr):
        def decode(self, audio, options, due):
            self.error = None if self.heard else DOWN
            return super().decode(audio, options, due)

    async with calling(Script(asr=FailsOnce())) as caller:
        await caller.say("hello")
        await caller.until(DONE)
    assert (caller.transcripts(), caller.spoken()) == (["hello"], "Here you are.")


@on_virtual_time
async def test_a_failure_in_a_pause_is_forgotten_once_the_whole_turn_is_transcribed():
    script = Script(asr=ToneAsr(error=DOWN))
    async with calling(script) as caller:
        await caller.say("a coffee")
        await anyio.sleep(0.8)
        assert caller.server.metric("errors_total", stage="asr") == 1
        script.asr.error = None
        await caller.say("please")
        await caller.until(DONE)
    assert (caller.transcripts(), caller.seen(NOT_TRANSCRIBED)) == (["a coffee please"], [])


@pytest.mark.parametrize(
    ("reply", "before"), [([DOWN], ""), ("", ""), (" ", ""), (["Well then.", DOWN], "Well then. ")]
)
@on_virtual_time
async def test_a_failed_or_empty_reply_ends_with_the_apology(reply, before):
    async with calling(replying(reply)) as caller:
        end = await caller.say("hello")
        done = await caller.until(DONE)
    assert done["response"]["status_details"]["error"]["code"] == "llm_failed"
    assert caller.spoken() == before + APOLOGY and done["at"] - end < 1


@pytest.mark.parametrize(
    ("session", "status", "said"),
    [({}, "failed", APOLOGY), ({"max_output_tokens": 5}, "incomplete", "")],
)
@on_virtual_time
async def test_running_out_of_tokens_before_a_word_fails_unless_the_client_set_the_limit(
    session, status, said
):
    class OutOfTokens(ScriptedLlm):
        async def generate(self, request, due):
            yield Usage(hit_limit=True)

    async with calling(Script(OutOfTokens()), **session) as caller:
        await caller.request("response.create", DONE)
    assert (caller.statuses(), caller.spoken()) == ([status], said)


@on_virtual_time
async def test_the_apology_needs_no_voice():
    script = Script()
    script.voice.hang_after = 0
    async with calling(script, settings={"apology": "Pardon me."}) as caller:
        done = await caller.request("response.create", DONE)
    assert done["response"]["status_details"]["error"]["code"] == "tts_failed"
    assert caller.spoken() == "Pardon me." and caller.seen(AUDIO)


@on_virtual_time
async def test_the_apology_can_be_turned_off():
    script = replying([DOWN])
    async with calling(script, settings={"apology": ""}) as caller:
        await caller.request("response.create", DONE)
        script.asr.error = DOWN
        await caller.say("hello")
        await anyio.sleep(4)
    assert caller.statuses() == ["failed"] and caller.seen(NOT_TRANSCRIBED)
    assert not caller.seen(AUDIO)


@pytest.mark.parametrize("recovery", ["a good reply", "a quiet minute"])
@on_virtual_time
async def test_health_names_a_stage_that_keeps_failing_until_it_recovers(recovery):
    async with calling(replying([DOWN], [DOWN], "Better."), microphone=False) as caller:
        await caller.request("response.create", DONE)
        assert (await caller.server.health())["status"] == "ok"
        await caller.request("response.create", DONE)
        await caller.request("response.create", DONE, response={"say": "No model wrote this."})
        health = await caller.server.health()
        assert (health["status"], health["failing"]) == ("degraded", ["llm"])
        if recovery == "a good reply":
            await caller.request("response.create", DONE)
        else:
            await anyio.sleep(61)
        assert (await caller.server.health())["status"] == "ok"
