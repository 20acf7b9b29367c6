"""Audio and transcripts over the Live API, on virtual time."""

import base64
import itertools

import anyio
import numpy as np
import pytest

from antiphon.engine.audio.pcm import PcmDecoder, encode
from antiphon.engine.llm.base import ToolCall
from antiphon.engine.tts.speech import SpeechChunk, Word
from tests.doubles.stages import COUNT, Script, replying, tones
from tests.doubles.virtual_time import on_virtual_time, stall
from tests.realtime.live.caller import AUDIO, HEARD, RESPONSES, SAID, calling


@on_virtual_time
async def test_a_turn_is_answered_within_an_unbroken_stream_that_keeps_pace():
    async with calling(replying("It is noon.")) as caller:
        await anyio.sleep(5)
        await caller.say("what time is it")
        await anyio.sleep(6)
    assert caller.text(HEARD) == "what time is it" and caller.text() == "It is noon."
    played, speech = caller.playback(AUDIO), caller.speech()
    assert all(after[0] - before[1] < 0.005 for before, after in itertools.pairwise(played))
    assert played[-1][1] == pytest.approx(caller.now(), abs=0.06)
    assert speech[-1][1] - speech[0][0] == pytest.approx(0.9, abs=0.001)
    # The silence before the reply holds it up by one delta at the most.
    assert speech[0][0] - caller.seen(SAID)[0]["at"] <= 0.041


@on_virtual_time
async def test_transcripts_are_timed_on_their_streams():
    async with calling(replying("It is noon.", "Bye.")) as caller:
        await anyio.sleep(2)
        end_s = await caller.say("what time is it")
        await anyio.sleep(4)
        await caller.say("thanks and then coffee")
        await anyio.sleep(4)
    heard = caller.seen(HEARD)[0]
    assert heard["start_ms"] == pytest.approx(1700, abs=100)
    assert heard["end_ms"] == pytest.approx(end_s * 1000, abs=300)
    stream = np.concatenate([audio for _, _, audio in caller.playback(AUDIO)])
    first_ms = np.flatnonzero(stream)[0] / 24
    starts = [event["start_ms"] - first_ms for event in caller.seen(SAID)[:3]]
    assert starts == pytest.approx([0, 300, 600], abs=1)
    assert caller.text() == "It is noon. Bye."
    assert caller.text(HEARD) == "what time is it thanks and then coffee"


@on_virtual_time
async def test_neither_a_long_sentence_nor_a_long_word_leaves_a_gap_that_ends_a_turn():
    class SlowVoice:
        async def speak(self, text, options, due=None):
            said = "".join([piece async for piece in text])
            yield SpeechChunk(np.full(72_000, 0.2, "f"), (Word(said, 0, 3),))

    script = replying("$1,234.56")
    script.voice = SlowVoice()
    sentence = "one two three four five six seven eight nine alpha bravo charlie delta coffee"
    async with calling(script) as caller:
        await caller.say(sentence)
        await anyio.sleep(6)
    assert [event["delta"] for event in caller.seen(HEARD)] == [sentence]
    times = [event["at"] for event in caller.seen(SAID)] + [caller.speech()[-1][1]]
    assert caller.text() == "$1,234.56" and np.diff(times).max() < 0.8


@on_virtual_time
async def test_an_interruption_turns_the_stream_to_silence_and_is_answered():
    script = replying(COUNT, "Sunny.")
    async with calling(script) as caller:
        await caller.say("count")
        await caller.until(SAID, 6)  # Any sooner, it would be the rest of the request.
        began = caller.now()
        ended = await caller.say("what is the weather")
        await anyio.sleep(5)
    assert not [span for span in caller.speech() if began + 0.5 < span[1] < ended]
    assert caller.text().endswith(" Sunny.") and "ten" not in caller.text()
    assert script.llm.prompt()[-1] == ("user", "what is the weather")


@on_virtual_time
async def test_a_stall_does_not_leave_the_client_behind_for_good():
    async with calling(microphone=False) as caller:
        await anyio.sleep(1)
        stall(3)
        await anyio.sleep(1)
    assert caller.playback(AUDIO)[-1][1] - caller.now() < 0.1


@on_virtual_time
async def test_muted_speech_is_not_heard_and_the_clock_goes_on():
    async with calling() as caller:
        await caller.request("session.input_audio.mute", "session.input_audio.muted")
        await caller.say("alpha bravo")
        await anyio.sleep(3)
        await caller.request("session.input_audio.unmute", "session.input_audio.unmuted")
        await caller.say("hello")
        heard = await caller.until(HEARD)
    assert heard["delta"] == "hello" and heard["start_ms"] > 3000


@pytest.mark.parametrize(
    ("kind", "encoding", "rate"),
    [("audio/pcmu", "ulaw", 8000), ("audio/pcma", "alaw", 8000), ("audio/pcm", "pcm16", 16_000)],
)
@on_virtual_time
async def test_one_format_holds_both_ways(kind, encoding, rate):
    audio = {"format": {"type": kind, "rate": rate}}
    async with calling(Script(), microphone=False, audio=audio) as caller:
        await caller.append(encode(np.pad(tones("hello", rate), rate), encoding))
        await anyio.sleep(4)
    data = b"".join(base64.b64decode(event["delta"]) for event in caller.seen(AUDIO))
    stream = PcmDecoder(encoding).decode(data)
    assert caller.text(HEARD) == "hello" and len(stream) / rate == pytest.approx(4, abs=0.1)
    assert (np.abs(stream) > 0.05).sum() / rate == pytest.approx(0.9, abs=0.01)


@on_virtual_time
async def test_a_preamble_that_the_session_sends_at_once_is_still_paced_and_can_be_interrupted():
    script = replying([COUNT, ToolCall("c1", "clock", "{}")], "Sunny.")
    async with calling(script, delegation=RESPONSES) as caller:
        await caller.say("what time is it")
        await caller.until("response.event", 3)
        await anyio.sleep(1)
        await caller.say("wait stop")
        stopped = caller.now()
        await anyio.sleep(8)
    assert caller.speech()[-1][1] < stopped + 1 and "twenty" not in caller.text()
