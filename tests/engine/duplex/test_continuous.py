"""A continuous duplex model behind the runner, on the virtual clock."""

import anyio
import numpy as np
import pytest

from tests.doubles.caller import AUDIO, DONE, TRANSCRIBED, assert_responses_are_well_formed, calling
from tests.doubles.stages import FrameModel, Script
from tests.doubles.virtual_time import on_virtual_time


@on_virtual_time
async def test_each_stretch_of_speech_is_a_response_that_keeps_its_pauses():
    model = FrameModel(speech_s=[(1, 2), (2.4, 3), (6, 7)])
    async with calling(Script(continuous=model)) as caller:
        await caller.until(DONE, 2)
    assert caller.statuses() == ["completed"] * 2
    first = caller.seen(DONE)[0]["at"]
    played = [each for each in caller.playback() if each[0] < first + 0.5]
    assert sum(len(audio) for *_, audio in played) / 24_000 == pytest.approx(3.1, abs=0.1)
    assert len(caller.gaps()) == 1
    assert caller.spoken().startswith(" la la")
    assert_responses_are_well_formed(caller)


@on_virtual_time
async def test_the_caller_neither_holds_nor_cuts_nor_delays_the_model_and_is_transcribed():
    model = FrameModel(speech_s=[(1, 10)])
    async with calling(Script(continuous=model)) as caller:
        await anyio.sleep(0.5)
        await caller.say("tell me a story please")
        await anyio.sleep(4)
        await caller.say("stop")
        await caller.until(DONE)
        await caller.until(TRANSCRIBED, 2)
        await anyio.sleep(12)
    assert caller.seen(AUDIO)[0]["at"] < 1.5
    assert (caller.statuses(), caller.gaps()) == (["completed"], [])
    assert caller.transcripts()[-1].lower().startswith("stop")
    assert not any(model.muted)


@on_virtual_time
async def test_the_cadence_holds_for_a_minute_after_the_client_stops_sending():
    model = FrameModel(work_s=0.05)
    async with calling(Script(continuous=model), microphone=False) as caller:
        await anyio.sleep(5)
        assert not model.times, "the stream starts with the first audio"
        await caller.append(np.zeros(4800, "f"))
        await anyio.sleep(62)
    times = np.array(model.times[3:754])
    assert np.diff(times) == pytest.approx(0.08, abs=1e-3)
    assert times[-1] - times[0] == pytest.approx(60, abs=1e-3)


@on_virtual_time
async def test_the_model_hears_the_caller_at_its_own_rate_without_seams():
    model = FrameModel()
    async with calling(Script(continuous=model), microphone=False) as caller:
        await caller.append(0.3 * np.sin(np.arange(24_000) * 2 * np.pi * 440 / 24_000))
        await anyio.sleep(0.6)
    assert {len(frame) for frame in model.heard} == {1920}
    tone = np.concatenate(model.heard[2:10])
    # A pure tone obeys this exactly, and any seam between frames would not.
    residue = tone[2:] + tone[:-2] - 2 * np.cos(2 * np.pi * 440 / 24_000) * tone[1:-1]
    assert tone.max() > 0.25 and np.abs(residue).max() < 0.002


@on_virtual_time
async def test_a_cancelled_response_mutes_the_model_for_a_second():
    model = FrameModel(speech_s=[(0, 2)])
    async with calling(Script(continuous=model)) as caller:
        await caller.until(AUDIO)
        await caller.send("response.cancel")
        await caller.until(DONE, 2)
    assert caller.statuses() == ["cancelled", "completed"]
    assert sum(model.muted) == 12


@on_virtual_time
async def test_a_response_that_the_model_never_gives_fails():
    async with calling(Script(continuous=FrameModel()), microphone=False) as caller:
        await caller.send("response.create")
        await caller.until(DONE, within_s=15)
    assert caller.statuses() == ["failed"]


@on_virtual_time
async def test_a_model_that_fails_is_started_again_after_a_while():
    model = FrameModel(speech_s=[(0.5, 3)], fail_at=20)
    async with calling(Script(continuous=model)) as caller:
        await caller.until(DONE, 2)
    assert caller.statuses() == ["failed", "completed"]
    assert len(model.prompts) == 2
