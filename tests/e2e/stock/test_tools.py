"""Stock clients run a tool whose call arrives in the middle of its preamble's audio."""

from types import SimpleNamespace

import anyio
import pytest

from antiphon.engine.llm.base import ToolCall
from tests.doubles.caller import AUDIO, CALLED, DONE
from tests.doubles.stages import LevelVoice, Script, ScriptedLlm
from tests.e2e.stock.environments import run_program
from tests.e2e.stock.tap import tapped
from tests.realtime.sockets import serving

pytestmark = pytest.mark.slow


@pytest.mark.anyio
@pytest.mark.parametrize("client", ["agents", "livekit", "pipecat"])
async def test_a_call_in_the_middle_of_the_speech_is_run_and_answered(client):
    class HeldVoice(LevelVoice):
        """Finishes the preamble only once the client has sent the tool's result."""

        async def speak(self, text, options, due=None):
            async for chunk in super().speak(text, options):
                while chunk.words[0].text == " you." and "sunny" not in str(tap.from_client):
                    await anyio.sleep(0.02)
                yield chunk

    replies = [["Let me look for you.", ToolCall("call_1", "weather", "{}")], "It is sunny."]
    script = Script(ScriptedLlm(replies), voice=HeldVoice())
    async with serving(script) as server:
        with tapped(SimpleNamespace(ws_url=server.url)) as tap:
            report = await anyio.to_thread.run_sync(
                run_program, client, "tool_call", client, tap.url
            )
    assert report == {"errors": [], "tool_runs": 1, "audio_bytes": 8 * 14_400}
    assert [event["response"]["status"] for event in tap.seen(DONE)] == ["completed"] * 2
    kinds = [event["type"] for event in tap.from_server]
    assert AUDIO in kinds[kinds.index(CALLED) : kinds.index(DONE)] and not tap.seen("error")
    assert "sunny" in script.llm.prompt()[-1][1]
    tap.assert_valid_ga()
