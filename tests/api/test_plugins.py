"""Back ends written for release 0.1.0 load by their import paths and hold a call."""

from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from antiphon.engine.errors import SetupError
from antiphon.engine.loading import open_stages
from antiphon.engine.settings import EngineSettings
from tests.doubles.caller import DONE
from tests.doubles.stages import LoudnessVad
from tests.realtime.sockets import serving

pytestmark = pytest.mark.anyio

PLUGINS = "tests.api.plugins"
BACK_ENDS = {
    "asr_backend": f"{PLUGINS}:Ear",
    "llm_backend": f"{PLUGINS}:parrot",
    "tts_backend": f"{PLUGINS}:voices",
}


@asynccontextmanager
async def load(settings):
    """The real loader, with a voice detector that takes the scripted caller's tones for speech."""
    async with open_stages(settings) as stages:
        yield replace(stages, vad=LoudnessVad())


REAL_LOADER = SimpleNamespace(load=load)


@pytest.mark.parametrize(
    ("duplex", "answer"),
    [
        ("cascade", "You said: Good morning."),
        (f"{PLUGINS}:Native", "Natively."),
        (f"{PLUGINS}:OwnTurns", "I remember: Good morning."),
    ],
)
async def test_released_back_ends_hold_a_call(duplex, answer):
    async with (
        serving(REAL_LOADER, duplex_backend=duplex, **BACK_ENDS) as server,
        server.call(turn_detection=None) as caller,
    ):
        await caller.speak("hello")
        await caller.request("input_audio_buffer.commit", DONE, response_create=True)
    assert caller.transcripts() == ["Good morning."]
    assert caller.statuses() == ["completed"] and caller.spoken() == answer and caller.audio()


async def test_the_messages_of_a_back_ends_errors_reach_the_user():
    async with serving(REAL_LOADER, **BACK_ENDS) as server, server.call() as caller:
        latin = {"input_audio_transcription": {"language": "la"}}
        assert (await caller.refusal("session.update", session=latin))["message"] == "no Latin"
        assert "nothing to repeat" in (await caller.reply())["status_details"]["error"]["message"]
    settings = EngineSettings(**BACK_ENDS | {"asr_backend": f"{PLUGINS}:unloadable"})
    with pytest.raises(SetupError, match="the weights are missing"):
        async with open_stages(settings):
            pass
