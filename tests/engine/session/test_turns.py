"""When a turn ends, and what is in it."""

import itertools
import random
from dataclasses import replace

import anyio
import numpy as np
import pytest

from antiphon.engine.audio.pcm import encode
from tests.doubles.caller import AUDIO, COMMITTED, DONE, DUPLEX, STARTED, TRANSCRIBED, calling, pcm
from tests.doubles.stages import NOISE, VOCABULARY, Script, ToneAsr, replying, tones
from tests.doubles.virtual_time import on_virtual_time

STOPPED = "input_audio_buffer.speech_stopped"
DELTA = "conversation.item.input_audio_transcription.delta"


def quiet(seconds, rate=24_000):
    return np.zeros(round(seconds * rate), "f")


@on_virtual_time
async def test_a_finished_request_is_answered_at_once_and_in_order():
    async with calling() as caller:
        end = await caller.say("what time is it")
        await caller.until(DONE)
    assert caller.seen(AUDIO)[0]["at"] - end < 0.55
    kinds = [kind for kind in dict.fromkeys(caller.types()[2:]) if kind != DELTA]
    assert kinds[:7] == [
        STARTED,
        STOPPED,
        COMMITTED,
        "conversation.item.added",
        TRANSCRIBED,
        "conversation.item.done",
        "response.created",
    ]
    assert (caller.transcripts(), caller.spoken()) == (["what time is it"], "Here you are.")


@pytest.mark.parametrize(
    ("pieces", "pause_s"),
    [
        (["a coffee with", "milk please"], 1.0),
        (["i'd like to book um", "a table"], 1.2),
        (["five one two", "six three four", "seven eight nine one"], 0.7),
    ],
)
@on_virtual_time
async def test_an_unfinished_turn_waits_for_the_rest(pieces, pause_s):
    async with calling() as caller:
        for piece in pieces:
            await caller.say(piece)
            await anyio.sleep(pause_s)
        await anyio.sleep(6)
    assert (caller.transcripts(), caller.statuses()) == ([" ".join(pieces)], ["completed"])


@on_virtual_time
async def test_the_reply_is_ready_when_the_longest_wait_ends():
    async with calling() as caller:
        end = await caller.say("a coffee with")
        await caller.until(DONE)
    assert 2.0 <= caller.seen(AUDIO)[0]["at"] - end < 2.3


class NeedsContext(ToneAsr):
    """Makes nothing of fewer than four words, as a recognizer may with digits in an accent."""

    async def decode(self, audio, options, due):
        async for heard in super().decode(audio, options, due):
            yield heard if len(heard.text.split()) >= 4 else replace(heard, text="")


@on_virtual_time
async def test_a_first_group_that_is_not_understood_alone_is_read_again_with_the_next():
    async with calling(Script(asr=NeedsContext())) as caller:
        await caller.say("five one two")
        await anyio.sleep(0.8)
        await caller.say("six three four seven")
        await caller.until(TRANSCRIBED)
    assert caller.transcripts() == ["five one two six three four seven"]


@on_virtual_time
async def test_a_draft_is_withdrawn_unseen_when_the_caller_goes_on():
    script = replying([0.5, "Too early."], "On time.")
    async with calling(script) as caller:
        await caller.say("a coffee")
        await anyio.sleep(0.45)
        await caller.say("and milk please")
        await anyio.sleep(5)
    assert [script.llm.prompt(0), script.llm.prompt(1)] == [
        [("user", "a coffee")],
        [("user", "a coffee and milk please")],
    ]
    assert (caller.spoken(), caller.statuses()) == ("On time.", ["completed"])


@pytest.mark.parametrize("offset_s", [0, 0.05, 0.11, 0.17])
@pytest.mark.parametrize("word", ["yes", "no", "thanks"])
@on_virtual_time
async def test_one_short_word_is_answered_as_fast_as_a_sentence(word, offset_s):
    async with calling() as caller:
        await anyio.sleep(offset_s)
        end = await caller.say(word)
        assert (await caller.until(AUDIO))["at"] - end < 0.55
    assert caller.transcripts() == [word]


@pytest.mark.parametrize(("said", "quick"), [("Milk in it?", True), ("Good evening.", False)])
@on_virtual_time
async def test_yeah_is_a_whole_turn_only_after_a_question(said, quick):
    async with calling(replying(said)) as caller:
        await caller.ask()
        await anyio.sleep(2)
        end = await caller.say("yeah")
        assert ((await caller.until(COMMITTED))["at"] - end < 0.55) is quick


@pytest.mark.parametrize("early_s", [0.45, 0.9, 1.3])
@on_virtual_time
async def test_yes_over_the_end_of_a_question_is_its_answer(early_s):
    async with calling(replying("Do you want milk in it?", "Good.")) as caller:
        await caller.ask()
        await caller.until(AUDIO)
        await anyio.sleep(1.8 - early_s)
        await caller.say("yes")
        await caller.until(DONE, 2)
    assert (caller.transcripts(), caller.statuses()) == (["yes"], ["completed"] * 2)


@pytest.mark.parametrize("after_s", [0.1, 0.3, 0.6, 1.2])
@on_virtual_time
async def test_a_cough_before_the_reply_does_not_lose_the_answer(after_s):
    async with calling(replying([1.5, "Noon."])) as caller:
        await caller.say("what time is it")
        await anyio.sleep(after_s)
        await caller.say(NOISE)
        await anyio.sleep(8)
    assert (caller.spoken(), caller.statuses()) == ("Noon.", ["completed"])


@pytest.mark.parametrize("sound", [NOISE, "haha"])
@on_virtual_time
async def test_a_noise_in_an_idle_call_is_no_turn(sound):
    async with calling() as caller:
        await caller.say(sound)
        await anyio.sleep(5)
    assert caller.types()[2:] == [STARTED, STOPPED]


@on_virtual_time
async def test_partials_only_grow_and_never_close_the_turn():
    sentence = " ".join(VOCABULARY[1:22])
    async with calling() as caller:
        end = await caller.say(sentence)
        await caller.until(DONE)
    deltas = caller.seen(DELTA)
    assert sum(event["at"] < end for event in deltas) >= 2
    assert ["".join(event["delta"] for event in deltas)] == caller.transcripts() == [sentence]


@on_virtual_time
async def test_unbroken_speech_of_any_length_is_heard_whole_in_bounded_pieces():
    script, words = Script(), ["what", "bravo", "charlie", "delta", "hello"] * 60
    async with calling(script) as caller:
        for start in range(0, len(words), 10):
            end = await caller.say(" ".join(words[start : start + 10]))
            await anyio.sleep(0.07)
        assert (await caller.until(AUDIO))["at"] - end < 0.6
    assert caller.transcripts()[0].split() == words
    assert max(map(len, script.asr.heard)) < 20 * 16_000
    assert script.asr.options[-1].previous.startswith("what bravo")
    assert script.asr.options[0].guess == ""
    assert script.asr.options[1].guess.startswith("what bravo")


@pytest.mark.parametrize("onset_s", [0, 0.19, 1.0])
@on_virtual_time
async def test_the_recognizer_hears_what_came_before_the_onset(onset_s):
    script = Script()
    async with calling(script, microphone=False) as caller:
        await caller.append(
            np.concatenate([quiet(onset_s), tones("six three please", 24_000), quiet(3)])
        )
        await caller.until(TRANSCRIBED)
    lead_in_s = np.flatnonzero(np.abs(script.asr.heard[-1]) > 0.05)[0] / 16_000
    assert caller.transcripts() == ["six three please"]
    assert lead_in_s >= min(onset_s, 0.3) - 0.005


@on_virtual_time
async def test_the_result_does_not_depend_on_how_the_bytes_are_cut():
    data = pcm(np.concatenate([quiet(0.5), tones("what time", 24_000), quiet(0.8)]))
    results = []
    for size, pace_s in [(9600, 0.2), (1, 0), (333, 0), (9601, 0), (len(data), 0)]:
        async with calling(microphone=False) as caller:
            # Byte by byte only around the onset, which is slow enough.
            cuts = [0, *range(23_000, 25_000)] if size == 1 else range(0, len(data), size)
            for start, end in itertools.pairwise([*cuts, len(data)]):
                await caller.append(data[start:end])
                if pace_s:
                    await anyio.sleep(pace_s)
            await caller.until(DONE)
        results.append((caller.transcripts(), caller.seen(STARTED)[0]["audio_start_ms"]))
    assert results == [results[0]] * 5
    assert results[0][0] == ["what time"]


@pytest.mark.parametrize(
    ("wire", "encoding", "rate"),
    [
        ({"type": "audio/pcm", "rate": 24_000}, "pcm16", 24_000),
        ({"type": "audio/pcmu"}, "ulaw", 8000),
        ({"type": "audio/pcma"}, "alaw", 8000),
    ],
)
@on_virtual_time
async def test_telephone_audio_gives_the_same_turn(wire, encoding, rate):
    audio = np.concatenate([quiet(1, rate), tones("what time is it", rate), quiet(1, rate)])
    formats = {"input": {"format": wire}, "output": {"format": wire}}
    async with calling(microphone=False, audio=formats) as caller:
        for frame in audio.reshape(-1, rate // 50):
            await caller.append(encode(frame, encoding))
            await anyio.sleep(0.02)
        item_id = (await caller.until(DONE))["response"]["output"][0]["id"]
        cut = {"item_id": item_id, "content_index": 0, "audio_end_ms": 600}
        await caller.request("conversation.item.truncate", "conversation.item.truncated", **cut)
        kept = await caller.request(
            "conversation.item.retrieve", "conversation.item.retrieved", item_id=item_id
        )
    assert caller.transcripts() == ["what time is it"]
    assert caller.seen(STARTED)[0]["audio_start_ms"] == pytest.approx(700, abs=40)
    assert caller.seen(STOPPED)[0]["audio_end_ms"] == pytest.approx(2100, abs=40)
    assert kept["item"]["content"][0]["transcript"] == "Here you"
    sent = sum(len(event["delta"].rstrip("=")) * 3 // 4 for event in caller.seen(AUDIO))
    assert sent == 0.9 * rate * (2 if encoding == "pcm16" else 1)


@pytest.mark.parametrize("rate", [8000, 11_025, 44_100, 48_000, 192_000])
@pytest.mark.parametrize(("name", "encoding"), [("pcm16", "pcm16"), ("pcm_f32le", "float32")])
@on_virtual_time
async def test_any_rate_can_be_declared_with_the_audio(name, encoding, rate):
    async with calling(path=DUPLEX, microphone=False) as caller:
        await caller.append(
            encode(tones("hello", rate), encoding), format=name, sample_rate_hz=rate
        )
        await caller.until(DONE)
    assert caller.transcripts() == ["hello"]


@on_virtual_time
async def test_jitter_splits_no_turn():
    chance = random.Random(1)
    async with calling() as caller:
        end = caller.start_saying("tell me a story and then count to nine please")
        while caller.now() < end + 2:
            caller.delay_next_s = chance.uniform(0, 0.19)
            await anyio.sleep(0.2)
    assert len(caller.transcripts()) == 1


@pytest.mark.parametrize("silence_ms", [200, 1500])
@on_virtual_time
async def test_server_vad_keeps_to_its_silence_and_padding(silence_ms):
    vad = {"type": "server_vad", "silence_duration_ms": silence_ms, "prefix_padding_ms": 500}
    async with calling(microphone=False, turn_detection=vad) as caller:
        caller.start_microphone(chunk_s=0.02)
        await anyio.sleep(1)
        end = await caller.say("a coffee with")
        stopped = await caller.until(STOPPED)
    assert stopped["at"] - end == pytest.approx(silence_ms / 1000 + 0.05, abs=0.06)
    assert caller.seen(STARTED)[0]["audio_start_ms"] == pytest.approx(500, abs=40)


@on_virtual_time
async def test_speech_under_the_threshold_is_not_heard():
    async with calling(turn_detection={"type": "server_vad", "threshold": 0.95}) as caller:
        await caller.say("hello")
        await anyio.sleep(3)
    assert not caller.seen(STARTED)


@on_virtual_time
async def test_eagerness_shortens_the_wait():
    waits = []
    for eagerness in ("high", "medium", "low"):
        async with calling(turn_detection={"eagerness": eagerness}) as caller:
            end = await caller.say("a coffee with")
            waits.append((await caller.until(COMMITTED))["at"] - end)
    assert waits[0] + 0.5 < waits[1] < waits[2] - 0.5


@on_virtual_time
async def test_without_create_response_there_is_a_transcript_and_no_reply():
    script = replying([RuntimeError("down")])
    async with calling(script, turn_detection={"create_response": False}) as caller:
        await caller.say("hello")
        await anyio.sleep(4)
    assert (caller.transcripts(), script.llm.requests, caller.seen(DONE)) == (["hello"], [], [])


@pytest.mark.parametrize("detection", [{"type": "server_vad"}, {"type": "semantic_vad"}, None])
@pytest.mark.parametrize("asks", [True, False])
@on_virtual_time
async def test_every_committed_turn_gets_one_reply(detection, asks):
    script = Script()
    async with calling(script, microphone=False, turn_detection=detection) as caller:
        for word in ("one", "two", "three", "four", "five"):
            await caller.append(tones(f"{word} please", 24_000))
            await caller.send("input_audio_buffer.commit")
            if asks or detection is None:
                await caller.send("response.create")
            await anyio.sleep(3)
            assert script.llm.prompt()[-1] == ("user", f"{word} please")
    assert (caller.statuses(), caller.seen("error")) == (["completed"] * 5, [])


@pytest.mark.parametrize("before", ["nothing", "a turn", "clear"])
@on_virtual_time
async def test_an_empty_commit_gets_an_error_and_nothing_else(before):
    async with calling(microphone=False) as caller:
        if before != "nothing":
            await caller.append(tones("hello", 24_000))
        if before == "a turn":
            await caller.append(quiet(3))
        elif before == "clear":
            await caller.send("input_audio_buffer.clear")
        await anyio.sleep(5)
        count = len(caller.events)
        error = await caller.refusal("input_audio_buffer.commit", event_id="mine")
        await anyio.sleep(5)
    assert (error["code"], error["event_id"]) == ("input_audio_buffer_commit_empty", "mine")
    assert len(caller.events) == count + 1


@on_virtual_time
async def test_committed_silence_reaches_no_recognizer_and_gets_no_reply():
    script = Script()
    async with calling(script, path=DUPLEX, microphone=False) as caller:
        await caller.append(quiet(1))
        await caller.send("input_audio_buffer.commit")
        listen = await caller.until("response.listen")
    assert (caller.transcripts(), script.asr.heard, caller.seen(DONE)) == ([""], [], [])
    assert listen["response"]["metadata"]["reason"] == "no_speech"


@on_virtual_time
async def test_a_duplex_commit_after_the_servers_own_is_confirmed():
    async with calling(path=DUPLEX) as caller:
        await caller.say("hello")
        await caller.until(AUDIO)
        await caller.send("input_audio_buffer.commit", response_create=True)
        await anyio.sleep(3)
    first, second = caller.seen(COMMITTED)
    assert first["item_id"] == second["item_id"]
    assert (caller.statuses(), caller.seen("error")) == (["completed"], [])


@on_virtual_time
async def test_a_silent_caller_is_prompted_after_the_idle_timeout():
    script = replying("Hello.", "Still there?")
    async with calling(script, turn_detection={"idle_timeout_ms": 5000}) as caller:
        await caller.say("hello")
        await caller.until(DONE)
        played_until = caller.playback()[-1][1]
        timeout = await caller.until("input_audio_buffer.timeout_triggered")
        await caller.until(DONE, 2)
    assert timeout["at"] - played_until == pytest.approx(5, abs=0.05)
    assert "silent" in script.llm.prompt()[-1][1]


@on_virtual_time
async def test_audio_faster_than_the_recognizer_is_slowed_and_not_lost():
    script, turn = Script(asr=ToneAsr(delay_s=5)), [tones("one two " * 20), quiet(3, 16_000)]
    async with calling(script, DUPLEX, microphone=False, type="transcription") as caller:
        await caller.append(np.concatenate(turn * 12))
        heartbeat = await caller.request("session.heartbeat", "session.heartbeat_ack")
        await caller.until(TRANSCRIBED, 12)
    assert heartbeat["at"] > 20
    assert caller.transcripts() == [("one two " * 20).strip()] * 12


@on_virtual_time
async def test_a_response_to_an_unknown_item_is_refused():
    async with calling() as caller:
        response = {"input": [{"type": "item_reference", "id": "nope"}]}
        assert "nope" in (await caller.refusal("response.create", response=response))["message"]
        assert not caller.seen("response.created")
