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
