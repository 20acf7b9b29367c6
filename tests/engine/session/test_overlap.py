"""Speech over a reply, and what the history keeps of it."""

import re
from pathlib import Path

import anyio
import numpy as np
import pytest

from antiphon.engine.turns.table import TABLE
from tests.doubles.caller import (
    AUDIO,
    DONE,
    DUPLEX,
    GA,
    STARTED,
    assert_responses_are_well_formed,
    calling,
)
from tests.doubles.stages import COUNT, NOISE, LevelVoice, Script, ScriptedLlm, replying
from tests.doubles.virtual_time import on_virtual_time


async def listen_for(caller, seconds, **response):
    await caller.ask(**response)
    first = await caller.until(AUDIO)
    await anyio.sleep(first["at"] + seconds - caller.now())
    return first["item_id"]


async def truncate(caller, item_id, milliseconds):
    cut = {"item_id": item_id, "content_index": 0, "audio_end_ms": milliseconds}
    return await caller.request("conversation.item.truncate", "conversation.item.truncated", **cut)


async def history(caller, script):
    count = len(caller.seen(DONE))
    await caller.ask("Again.")
    await caller.until(DONE, count + 1)
    return [text for role, text in script.llm.prompt() if role == "assistant"]


def decisions(caller):
    return [(event["action"], event["reason"]) for event in caller.seen("overlap.decision")]


@pytest.mark.parametrize("sound", ["yeah", "okay", "mm-hm", "yeah right", "haha", NOISE])
@on_virtual_time
async def test_a_backchannel_or_a_noise_costs_no_word_and_gets_no_reply(sound):
    async with calling(replying(COUNT)) as caller:
        await listen_for(caller, 2)
        await caller.say(sound)
        await anyio.sleep(10)
    audio = np.concatenate([samples for _, _, samples in caller.playback()])
    assert (caller.statuses(), caller.spoken(), len(audio)) == (["completed"], COUNT, 6 * 24_000)
    assert not caller.seen(STARTED) and not caller.transcripts()
    (gap,) = caller.gaps()
    assert gap < 0.8
    assert audio.min() == 0 and np.abs(np.diff(audio)).max() < 0.001  # faded, not cut


@pytest.mark.parametrize("words", ["no", "yeah but wait", "what time is it"])
@pytest.mark.parametrize("offset_s", [0, 0.07, 0.15])
@on_virtual_time
async def test_an_interruption_stops_the_reply_and_begins_the_next_turn(words, offset_s):
    async with calling(replying(COUNT, "Sure."), DUPLEX) as caller:
        await listen_for(caller, 2 + offset_s)
        onset = caller.now()
        await caller.say(words)
        done = await caller.until(DONE)
        assert caller.playback()[-1][1] - onset < 0.5
        await caller.until(DONE, 2)
    assert done["response"]["status_details"] == {"type": "cancelled", "reason": "turn_detected"}
    assert caller.transcripts() == [words]
    assert decisions(caller) == [("listen", "speech_onset"), ("barge_in", "interruption")]
    assert caller.types().index(STARTED) < caller.types().index(DONE)


@on_virtual_time
async def test_a_long_noise_does_not_hold_the_reply_for_long_and_stop_still_works():
    async with calling(replying(COUNT + " " + COUNT), DUPLEX) as caller:
        await listen_for(caller, 1)
        await caller.say(f"{NOISE} " * 16 + "stop")
        await caller.until(DONE)
    assert [action for action, _ in decisions(caller)] == ["listen", "drop", "barge_in"]
    assert max(caller.gaps()) < 1.8


@on_virtual_time
async def test_stop_gets_silence_and_go_on_picks_the_reply_up():
    script = replying(COUNT, " And so on.")
    async with calling(script) as caller:
        await listen_for(caller, 4)
        await caller.say("stop")
        await anyio.sleep(5)
        assert caller.statuses() == ["cancelled"]
        await caller.say("okay go on")
        resumed = await caller.until(DONE, 2)
    assert resumed["response"]["output"][0]["content"][0]["transcript"] == COUNT.split(", ")[1]


@on_virtual_time
async def test_go_on_has_the_model_finish_what_it_had_not_yet_written():
    script = replying(" ".join([COUNT] * 3), " The end.")
    async with calling(script) as caller:
        await listen_for(caller, 1)
        await caller.say("stop")
        await anyio.sleep(2)
        await caller.say("go on")
        await caller.until(DONE, 2)
    assert script.llm.requests[-1].opening.startswith("one two three")
    assert caller.spoken().endswith(" The end.")


@on_virtual_time
async def test_the_word_lists_are_the_sessions_own():
    async with calling(replying(COUNT), turn_taking={"backchannels": ["Hello"]}) as caller:
        await listen_for(caller, 1)
        await caller.say("hello")
        await anyio.sleep(1.5)
        assert not caller.seen(DONE)
        await caller.say("yeah")
        await caller.until(DONE)
    assert caller.statuses()[0] == "cancelled"


@pytest.mark.parametrize("lead_ms", [100, 180, 1000])
@on_virtual_time
async def test_audio_and_generation_stay_only_a_little_ahead_of_playback(lead_ms):
    script = replying(" ".join([COUNT] * 5))
    async with calling(script, turn_taking={"lead_ms": lead_ms}) as caller:
        await listen_for(caller, 3)
        assert script.llm.words_written < 26
        await caller.until(DONE)
    sent = zip(caller.playback(), caller.seen(AUDIO), strict=True)
    assert max(end - event["at"] for (_, end, _), event in sent) < lead_ms / 1000 + 0.002
    assert caller.gaps() == []


@on_virtual_time
async def test_speech_after_generation_has_ended_still_clears_the_audio():
    script = replying(COUNT, "Sure.")
    async with calling(script, DUPLEX, turn_taking={"lead_ms": 20_000}) as caller:
        await listen_for(caller, 1.0)
        assert caller.statuses() == ["completed"]
        await caller.say("no")
        await caller.until("output_audio_buffer.cleared")
        await caller.until(DONE, 2)
    assert script.llm.prompt()[1] == ("assistant", "one two three four five")


@on_virtual_time
async def test_no_audio_of_a_cancelled_reply_turns_up_later():
    for offset in range(50):
        script = Script(ScriptedLlm([COUNT]), voice=LevelVoice(word_s=0.8))
        async with calling(script, microphone=False) as caller:
            await caller.ask()
            await anyio.sleep(offset * 0.047)
            await caller.send("response.cancel")
            await caller.send("response.create")
            await anyio.sleep(3)
            await caller.request("response.cancel", DONE)
        assert_responses_are_well_formed(caller)
        levels = {}
        for event, (_, _, audio) in zip(caller.seen(AUDIO), caller.playback(), strict=True):
            levels.setdefault(event["response_id"], set()).update(audio.round(3))
        assert all(len(each) == 1 for each in levels.values())
        assert len(set.union(*levels.values())) == len(levels)


@on_virtual_time
async def test_history_holds_what_was_heard_though_the_client_says_nothing():
    script = replying(COUNT, "Sure.")
    async with calling(script) as caller:
        await listen_for(caller, 1.2)
        await caller.say("no")
        await caller.until(DONE, 2)
    assert script.llm.prompt() == [
        ("user", "Count."),
        ("assistant", "one two three four five"),
        ("user", "no"),
    ]


@pytest.mark.parametrize(
    ("milliseconds", "kept", "answered"),
    [
        (0, [], 0),
        (1500, ["one two three four five"], 1500),
        (6000, [COUNT], 6000),
        (6500, [COUNT], 6000),
    ],
)
@on_virtual_time
async def test_truncating_a_finished_reply(milliseconds, kept, answered):
    script = replying(COUNT, "Sure.")
    async with calling(script) as caller:
        item_id = await listen_for(caller, 7)
        for _ in range(2):
            assert (await truncate(caller, item_id, milliseconds))["audio_end_ms"] == answered
        unknown = {"item_id": "nobody", "content_index": 0, "audio_end_ms": 0}
        assert (
            "nobody" in (await caller.refusal("conversation.item.truncate", **unknown))["message"]
        )
        assert await history(caller, script) == kept


@on_virtual_time
async def test_truncating_a_reply_in_progress_ends_it():
    script = replying(COUNT, "Sure.")
    async with calling(script) as caller:
        await truncate(caller, await listen_for(caller, 2), 900)
        assert caller.statuses() == ["cancelled"]
        assert await history(caller, script) == ["one two three"]


@on_virtual_time
async def test_a_reply_cut_before_it_played_leaves_nothing():
    script = replying("First.", [2.0, "Second."], "Third.")
    async with calling(script) as caller:
        await listen_for(caller, 1)
        await caller.ask()
        await anyio.sleep(1)
        await caller.request("response.cancel", DONE)
        assert await history(caller, script) == ["First."]


@on_virtual_time
async def test_acknowledgements_correct_the_ledger_before_and_after_a_cut():
    script = replying(COUNT, "Sure.")
    async with calling(script, DUPLEX) as caller:
        item_id = await listen_for(caller, 3)
        await caller.send("playback.ack", item_id=item_id, played_ms=600)
        cut = await caller.request("response.cancel", "conversation.item.truncated")
        assert cut["transcript"] == "one two" and cut["unheard"].startswith(" three")
        await caller.send("playback.ack", item_id=item_id, played_ms=900)
        await caller.send("playback.ack", item_id=item_id, played_ms=100)
        assert await history(caller, script) == ["one two three"]


@on_virtual_time
async def test_under_ack_only_history_keeps_only_acknowledged_speech():
    script = replying("one two three", "four five", "six")
    async with calling(script, DUPLEX, playback_commit_policy="ack_only") as caller:
        item_id = await listen_for(caller, 2)
        await caller.send("playback.ack", item_id=item_id, played_ms=600)
        assert await history(caller, script) == ["one two"]
        assert await history(caller, script) == ["one two"]


@on_virtual_time
async def test_a_protected_reply_plays_to_its_end_and_the_turn_waits():
    async with calling(replying("Noon.")) as caller:
        await listen_for(caller, 1, say=COUNT, interruptible=False)
        await caller.say("what time is it")
        await caller.until(DONE, 2)
    assert (caller.statuses(), caller.spoken()) == (["completed"] * 2, COUNT + "Noon.")
    assert caller.seen(STARTED)[0]["at"] > caller.seen(DONE)[0]["at"]


@on_virtual_time
async def test_without_interrupt_response_the_turn_is_taken_and_the_reply_goes_on():
    script = replying(COUNT, "Noon.")
    async with calling(script, GA, turn_detection={"interrupt_response": False}) as caller:
        await listen_for(caller, 1)
        await caller.say("what time is it")
        await anyio.sleep(1.5)
        assert (caller.transcripts(), caller.statuses()) == (["what time is it"], [])
        assert caller.gaps() == []
        await caller.until(DONE, 2)
    assert caller.spoken() == COUNT + "Noon."


def test_the_manual_draws_every_transition():
    manual = (Path(__file__).parents[3] / "docs/turn-taking.md").read_text("utf-8")
    arrows = re.findall(r"(\w+) --> (\w+): (.*)", manual)
    drawn = {(start, end, why) for start, end, labels in arrows for why in labels.split(", ")}
    assert drawn == {(s.name, row[2].name, row[0]) for s, rows in TABLE.items() for row in rows}
