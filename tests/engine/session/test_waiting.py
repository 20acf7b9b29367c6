"""A caller who waits for a slow reply, speaks over a protected one, or is given to pausing."""

import anyio
import numpy as np
import pytest

from antiphon.engine.asr.base import Recognition
from tests.doubles.caller import AUDIO, COMMITTED, DONE, calling
from tests.doubles.stages import Script, ScriptedLlm, ToneAsr, replying, tones, words_in
from tests.doubles.virtual_time import on_virtual_time

CANCEL = "I am calling for Sam about the order of Monday last. Shall I cancel it?"


class Rewording(ToneAsr):
    """Lets the tones stand for words that have none."""

    def __init__(self, **words):
        super().__init__()
        self.words = words

    async def decode(self, audio, options, due):
        await anyio.sleep(self.delay_s)
        text = " ".join(self.words.get(word, word) for word in words_in(audio))
        yield Recognition(text, "en", 0.9)


@pytest.mark.parametrize("nudge", ["hello", "alpha bravo charlie", "hello alpha bravo charlie"])
@on_virtual_time
async def test_a_nudge_does_not_throw_away_the_reply_that_it_waits_for(nudge):
    asr = Rewording(alpha="are", bravo="you", charlie="there?")
    script = Script(ScriptedLlm([[4.0, "Noon."]]), asr)
    async with calling(script) as caller:
        end = await caller.say("what time is it")
        await anyio.sleep(2)
        await caller.say(nudge)
        await anyio.sleep(8)
    assert (caller.statuses(), len(script.llm.requests)) == (["completed"], 1)
    assert caller.seen(AUDIO)[0]["at"] - end < 4.6


@on_virtual_time
async def test_words_that_add_something_still_replace_a_reply_that_is_not_yet_heard():
    script = replying([4.0, "Noon."], "Sunny.")
    async with calling(script) as caller:
        await caller.say("what time is it")
        await anyio.sleep(2)
        await caller.say("hello and the weather")
        await anyio.sleep(8)
    assert caller.spoken() == "Sunny."


@pytest.mark.parametrize(("thinks_s", "sound_s"), [(1.5, 0.6), (7.0, 1.2)])
@on_virtual_time
async def test_the_holding_phrase_covers_a_slow_model_and_stays_out_of_the_history(
    thinks_s, sound_s
):
    script = replying([thinks_s, "At noon."], "Fine.")
    async with calling(script, holding_phrase="One moment.") as caller:
        await caller.ask()
        assert (await caller.until(AUDIO))["at"] < 2.2
        await caller.until(DONE)
        assert sum(len(audio) for *_, audio in caller.playback()) / 24_000 == pytest.approx(sound_s)
        await anyio.sleep(1)
        await caller.ask()
        await caller.until(DONE, 2)
    assert script.llm.prompt()[1] == ("assistant", "At noon.")


@on_virtual_time
async def test_a_reply_after_the_holding_phrase_is_cut_at_the_right_word():
    script = replying([4.0, "one two three four five six seven eight"], "Fine.")
    async with calling(script, holding_phrase="Just one moment please.") as caller:
        await caller.ask()
        await anyio.sleep(4.5)
        await caller.say("no tell me a story")
        await caller.until(DONE, 2)
    assert script.llm.prompt()[1][1] in ("one two three", "one two")


@on_virtual_time
async def test_a_hello_over_a_protected_greeting_gets_no_second_greeting():
    async with calling() as caller:
        greeting = {"say": "Harbour Hotel, good evening. How can I help?", "interruptible": False}
        await caller.send("response.create", response=greeting)
        await anyio.sleep(1)
        await caller.say("hello")
        await anyio.sleep(8)
    assert (caller.statuses(), caller.seen(COMMITTED)) == (["completed"], [])


@pytest.mark.parametrize("answers", [False, True])
@on_virtual_time
async def test_words_from_before_a_question_leave_time_to_answer_it(answers):
    script = Script()
    async with calling(script) as caller:
        await caller.send("response.create", response={"say": CANCEL, "interruptible": False})
        await anyio.sleep(1.5)
        await caller.say("yes it is me")
        await anyio.sleep(3.5)
        assert len(caller.seen("response.created")) == 1
        if answers:
            end = await caller.say("no thanks")
            assert (await caller.until("response.created", 2))["at"] - end < 1
        await caller.until(DONE, 2)
    last = script.llm.requests[-1].messages[-1]
    assert last.text == "yes it is me" + " no thanks" * answers
    assert last.unheard.endswith("Shall I cancel it?")


@on_virtual_time
async def test_a_caller_who_was_cut_off_is_given_longer_afterwards():
    async def wait_s(caller):
        count = len(caller.seen(COMMITTED))
        end = await caller.say("it is the weather")
        return (await caller.until(COMMITTED, count + 1))["at"] - end

    async with calling(microphone=False) as caller:
        caller.start_microphone(0.02)
        first = await wait_s(caller)
        await caller.until(AUDIO)
        await caller.say("and the time please")
        await anyio.sleep(5)
        assert await wait_s(caller) > first + 0.2


@pytest.mark.parametrize("wideband", [True, False])
@on_virtual_time
async def test_the_last_transcription_starts_at_the_first_quiet_frame_of_wide_audio(wideband):
    script = Script()
    # The tones alone would fit a telephone line. A faint breath gives them the higher band.
    speech = tones("what time is it", 24_000)
    speech += wideband * np.random.default_rng(0).normal(0, 0.005, len(speech))
    async with calling(script) as caller:
        # The speech ends 60 ms before a chunk does, which is too little to make a pause.
        await anyio.sleep(0.34)
        await caller.say(speech)
        await anyio.sleep(0.1)
        early = [options for options in script.asr.options if not options.partial]
        await caller.until(DONE)
    (final,) = [options for options in script.asr.options if not options.partial]
    assert early == ([final] if wideband else [])
    assert caller.transcripts() == ["what time is it"]
