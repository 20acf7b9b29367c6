"""What reaches the recognizer in a call, and what becomes of its words."""

import anyio
import pytest

from antiphon.engine.asr.base import Recognition
from tests.doubles.caller import AUDIO, NOT_TRANSCRIBED, TRANSCRIBED, calling
from tests.doubles.stages import Script, ToneAsr, replying, words_in
from tests.doubles.virtual_time import on_virtual_time

DELTA = "conversation.item.input_audio_transcription.delta"
LONG = "hello tell me a story please the weather alpha bravo charlie delta coffee with milk"


class RoughAtFirst(ToneAsr):
    async def decode(self, audio, options, due):
        self.options.append(options)
        await anyio.sleep(self.delay_s)
        text = " ".join(words_in(audio))
        rough = text.replace("hello", "yellow")
        yield Recognition(rough if options.partial else text, "en", 0.9, rough=options.partial)


@on_virtual_time
async def test_no_word_of_a_rough_transcript_outlasts_the_final_one():
    async with calling(Script(asr=RoughAtFirst())) as caller:
        await caller.say(LONG)
        await caller.until(TRANSCRIBED)
        assert caller.transcripts() == [LONG]
        assert "".join(event["delta"] for event in caller.seen(DELTA)) == LONG


@on_virtual_time
async def test_the_agents_names_are_hints_and_follow_an_update():
    asr = ToneAsr()
    async with calling(Script(asr=asr), instructions="You work for Okafor.") as caller:
        await caller.say("hello")
        await caller.until(TRANSCRIBED)
        assert asr.options[-1].hints == ("Okafor",)
        await caller.send("session.update", session={"instructions": "You work for Lindqvist."})
        await anyio.sleep(3)
        await caller.say("hello")
        await caller.until(TRANSCRIBED, 2)
        assert asr.options[-1].hints == ("Lindqvist",)


class HearsLetters(ToneAsr):
    async def decode(self, audio, options, due):
        words = [word if word == "hello" else f"{word[0].upper()}," for word in words_in(audio)]
        yield Recognition(" ".join(words), "en", 0.9)


@on_virtual_time
async def test_spelled_letters_arrive_as_one_word_in_deltas_too():
    async with calling(Script(asr=HearsLetters())) as caller:
        await caller.say("hello alpha bravo charlie delta " * 2 + "alpha bravo " * 4 + "hello")
        await caller.until(TRANSCRIBED)
        assert caller.transcripts() == ["hello ABCD, hello ABCDABABABAB, hello"]
        assert "".join(event["delta"] for event in caller.seen(DELTA)) == caller.transcripts()[0]


@on_virtual_time
async def test_clear_speech_that_gives_no_words_is_not_dropped_in_silence():
    async with calling(settings={"apology": "Say again?"}) as caller:
        await caller.say("* * * * * * * *")
        await caller.until(NOT_TRANSCRIBED)
        await caller.until(AUDIO)


@pytest.mark.parametrize(
    ("reply", "asks_again"),
    [("Shall I go ahead?", True), ("How can I help?", False), ("It is noon.", False)],
)
@on_virtual_time
async def test_a_lost_word_is_asked_for_again_only_where_a_yes_or_no_is_due(reply, asks_again):
    script = replying(reply)
    async with calling(script, settings={"apology": "Say again?"}) as caller:
        await caller.say("what time is it")
        await anyio.sleep(4)
        await caller.say("* *")
        await anyio.sleep(4)
        assert caller.spoken() == reply + "Say again?" * asks_again
        await caller.say("yes")
        await anyio.sleep(3)
    assert script.llm.prompt()[-2:] == [("assistant", reply), ("user", "yes")]
