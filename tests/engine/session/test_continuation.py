"""The silence that keeps a model stepping when the client sends nothing."""

import math

import anyio
import numpy as np
import pytest

from antiphon.engine.audio.pcm import AudioFormat
from antiphon.engine.config import SessionConfig
from antiphon.engine.session import commands, outputs
from antiphon.engine.session.continuation import SilenceChain
from antiphon.engine.session.handle import open_session
from antiphon.realtime.settings import ServerSettings
from tests.doubles.caller import AUDIO, DONE, DUPLEX, STARTED, calling, pcm, serving
from tests.doubles.stages import Script, UnitModel, tones
from tests.doubles.virtual_time import VirtualClock, on_virtual_time, stall


def endless(**options):
    return Script(native=UnitModel(reply_units=math.inf, **options))


async def speak_and_commit(caller, words="what time is it hello"):
    """In 200 ms chunks at real-time pace. Five words are one unit and a quarter."""
    audio = tones(words)
    for start in range(0, len(audio), 3200):
        await anyio.sleep(len(audio[start : start + 3200]) / 16_000)
        await caller.append(audio[start : start + 3200])
    await caller.send("input_audio_buffer.commit")


@on_virtual_time
async def test_units_keep_their_period_though_each_takes_time():
    script = endless()
    async with calling(script, DUPLEX, microphone=False) as caller:
        await speak_and_commit(caller)
        await anyio.sleep(61)
    times = np.array(script.native.times[1:])
    assert len(times) == 61
    assert np.abs(times - times[0] - np.arange(61)).max() < 0.001
    assert caller.gaps() == []


@on_virtual_time
async def test_a_late_wake_up_is_made_up_by_the_next_deadline():
    script = endless()
    async with calling(script, DUPLEX, microphone=False) as caller:
        await speak_and_commit(caller)
        await anyio.sleep(3)
        await anyio.sleep_until(script.native.times[-1] + 0.9)
        stall(0.4)
        await anyio.sleep(2)
    assert np.diff(script.native.times[-4:]) == pytest.approx([1.3, 0.7, 1.0], abs=0.002)


@on_virtual_time
async def test_after_a_stall_one_unit_goes_at_once_and_the_chain_restarts():
    script = endless()
    async with calling(script, DUPLEX, microphone=False) as caller:
        await speak_and_commit(caller)
        await anyio.sleep(3)
        await anyio.sleep_until(script.native.times[-1] + 0.5)
        stall(4.2)
        await anyio.sleep(2.5)
    assert np.diff(script.native.times[-4:]) == pytest.approx([4.7, 1.0, 1.0], abs=0.002)


@on_virtual_time
async def test_real_input_re_anchors_the_chain_and_nothing_follows_it_early():
    script = endless()
    async with calling(script, DUPLEX, microphone=False) as caller:
        await speak_and_commit(caller)
        await anyio.sleep(3)
        await anyio.sleep_until(script.native.times[-1] + 0.95)
        await caller.append(np.zeros(16_384, "f"))
        await caller.send("input_audio_buffer.commit", response_create=False)
        await anyio.sleep(2.5)
    assert np.diff(script.native.times[-4:]) == pytest.approx([0.95, 0.976, 1.0], abs=0.03)


@on_virtual_time
async def test_silence_never_races_a_client_that_is_sending():
    script = endless()
    async with calling(script, DUPLEX) as caller:
        await caller.say("hello")
        await anyio.sleep(10)
        assert caller.server.metric("continuation_lateness_seconds_count") == 0


@pytest.mark.parametrize("ending", ["the turn ends", "cancel", "close"])
@on_virtual_time
async def test_the_chain_ends_with_the_turn(ending):
    script = Script(native=UnitModel(reply_units=2 if ending == "the turn ends" else math.inf))
    async with calling(script, DUPLEX, microphone=False) as caller:
        await speak_and_commit(caller)
        await caller.until(AUDIO)
        if ending != "the turn ends":
            await caller.send("response.cancel" if ending == "cancel" else "session.close")
        await caller.until(DONE)
        count = len(script.native.units)
        await anyio.sleep(30)
    assert len(script.native.units) == count


@on_virtual_time
async def test_a_partial_unit_is_filled_up_and_answered():
    script = Script(native=UnitModel())
    async with calling(script, DUPLEX, microphone=False) as caller:
        await speak_and_commit(caller, "hello")
        assert (await caller.until(AUDIO))["at"] < 1.5
    assert {len(unit.audio) for unit in script.native.units} == {16_000}


@on_virtual_time
async def test_a_reply_that_never_ends_is_ended():
    script = endless()
    async with (
        serving(script, max_reply_s=20) as server,
        server.call(DUPLEX, microphone=False) as caller,
    ):
        await speak_and_commit(caller)
        done = await caller.until(DONE)
        count = len(script.native.units)
        await anyio.sleep(10)
    assert done["response"]["status"] == "incomplete" and done["at"] < 24
    assert len(script.native.units) == count


@pytest.mark.parametrize("words", ["what time is it", "a coffee with"])
@on_virtual_time
async def test_muting_in_mid_speech_ends_the_turn_and_moves_no_timestamps(words):
    script = Script()
    async with calling(script, microphone=False) as caller:
        speech = tones(words, 24_000)
        await caller.append(speech)
        await caller.until(DONE, within_s=6)
        await caller.append(np.concatenate([np.zeros(24_000, "f"), speech]))
        second = await caller.until(STARTED, 2)
    assert caller.transcripts()[0] == words
    assert second["audio_start_ms"] == pytest.approx(len(speech) / 24 + 700, abs=40)
    assert len(script.asr.heard[0]) <= len(tones(words))


@pytest.mark.parametrize("offset_s", [0.3, 0.55, 0.9])
@on_virtual_time
async def test_a_network_stall_and_its_backlog_do_not_split_a_turn(offset_s):
    async with calling() as caller:
        caller.start_saying("hello hello what time is it please")
        await anyio.sleep(offset_s)
        caller.delay_next_s = 0.6
        await anyio.sleep(6)
        assert caller.server.metric("continuation_lateness_seconds_count") == 0
    assert caller.transcripts() == ["hello what time is it please"]


@on_virtual_time
async def test_an_idle_session_does_no_work():
    class CountingClock(VirtualClock):
        readings = 0

        def now(self):
            self.readings += 1
            return super().now()

    clock, reported = CountingClock(), []
    async with (
        Script().load(ServerSettings()) as stages,
        open_session(stages, SessionConfig(), reported.append, clock) as session,
    ):
        await session.submit(commands.AppendAudio(pcm(tones("hello")), AudioFormat(rate=16_000)))
        await anyio.sleep(10)
        assert isinstance(reported[-1], outputs.ResponseDone)
        readings = clock.readings
        await anyio.sleep(3600)
        assert clock.readings == readings > 0


def test_the_first_deadline_is_one_period_after_the_last_submission():
    chain = SilenceChain(1.0)
    chain.input_accepted(10.0, chunk_s=0.2)
    chain.input_ended()
    assert chain.deadline(now=10.4) == 11.0
    chain.clear()
    assert chain.deadline(now=20.0) == 21.0
