"""The app behind a transport that, like Ray's, never makes a sender wait."""

import anyio

from antiphon.realtime.ray.sockets import Sockets
from tests.doubles.caller import Server, serving
from tests.doubles.stages import Script, ToneAsr, tones
from tests.doubles.virtual_time import on_virtual_time

SPEECH = tones("one two three four", 24_000)


@on_virtual_time
async def test_a_call_that_runs_too_far_ahead_is_closed_and_frees_its_slot(monkeypatch):
    monkeypatch.setattr("antiphon.realtime.ray.sockets.MOST_UNREAD_BYTES", 2**20)
    async with serving(Script(asr=ToneAsr(delay_s=15))) as server:
        sockets = Sockets(server.app)
        async with Server(sockets).call(microphone=False) as caller:
            assert sockets.open == 1
            for _ in range(100):
                await caller.append(SPEECH)
                await anyio.sleep(0.01)
            assert (caller.close_code, sockets.open, server.metric("sessions")) == (1008, 0, 0)


@on_virtual_time
async def test_audio_that_has_been_read_does_not_count(monkeypatch):
    monkeypatch.setattr("antiphon.realtime.ray.sockets.MOST_UNREAD_BYTES", 2**20)
    async with serving() as server, Server(Sockets(server.app)).call(microphone=False) as caller:
        for _ in range(40):
            await caller.append(SPEECH)
            await anyio.sleep(1)
        assert caller.close_code is None
