import asyncio

import numpy as np
import pytest

from antiphon.engine.audio.echo import EchoCanceller
from antiphon.engine.audio.pcm import AudioFormat, encode
from antiphon.engine.audio.vad import FRAME, SileroVad
from antiphon.engine.session.hearing.front_end import FrontEnd
from tests.doubles.stages import LoudnessVad
from tests.doubles.virtual_time import on_virtual_time


@pytest.mark.parametrize("rate", [8000, 16_000, 24_000, 44_100])
@pytest.mark.parametrize("chunk_ms", [5, 20, 30])
@on_virtual_time
async def test_gathering_gives_each_frame_as_soon_as_filtering_every_chunk_does(rate, chunk_ms):
    gathering, eager = (FrontEnd(LoudnessVad(), EchoCanceller()) for _ in range(2))
    chunk = encode(np.random.default_rng(0).normal(0, 0.1, rate * chunk_ms // 1000))
    for count in range(200):
        arguments = (chunk, AudioFormat("pcm16", rate), count * chunk_ms / 1000)
        assert len(await gathering.push_live(*arguments)) == len(eager.push(*arguments))
    assert len(gathering.drain()) == len(eager.drain())


@pytest.mark.parametrize("begins", range(50, 58))
@on_virtual_time
async def test_steady_noise_is_filtered_seldom_and_a_sound_is_heard_no_later_for_it(begins):
    audio = np.random.default_rng(0).normal(0, 0.001, (70, 160))
    audio[begins:] *= 100

    async def voices(only_sound):
        front_end = FrontEnd(LoudnessVad(), EchoCanceller())
        chunks = [(encode(each), AudioFormat("pcm16", 8000), 0, only_sound) for each in audio]
        return [[frame.voice for frame in await front_end.push_live(*each)] for each in chunks]

    patient, eager = await voices(True), await voices(False)
    assert [sum(each) for each in patient] == [sum(each) for each in eager]
    assert sum(map(len, patient)) == sum(map(len, eager))
    assert sum(map(bool, patient[:50])) < 10 < 25 < sum(map(bool, eager[:50]))


@on_virtual_time
async def test_calls_share_a_batch_of_voice_detection_and_score_as_they_do_alone(monkeypatch):
    vad = SileroVad()
    chance = np.random.default_rng(0)
    calls = [chance.normal(0, 0.1, (5, 1 + index % 3, FRAME)).astype("f") for index in range(9)]
    alone = [vad.open().score(chunks.reshape(-1, FRAME)) for chunks in calls]
    sizes, run = [], vad.run
    monkeypatch.setattr(vad, "run", lambda batch: (sizes.append(len(batch)), run(batch)))

    async def listen(chunks):
        stream = vad.open()
        return [score for frames in chunks for score in await vad.score(stream, frames)]

    assert await asyncio.gather(*map(listen, calls)) == alone
    assert max(sizes) == len(calls)
