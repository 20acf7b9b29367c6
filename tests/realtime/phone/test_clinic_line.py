"""The clinic's agent answers the phone, with scripted stages."""

import anyio
import pytest

from antiphon.demos import clinic_agent
from antiphon.engine.llm.base import ToolCall
from benchmarks.ways_in import WAYS
from tests.doubles.stages import replying, tones
from tests.realtime.sockets import eventually, serving

pytestmark = pytest.mark.anyio


async def test_the_clinic_greets_a_telephone_caller_and_hangs_up_on_a_goodbye(monkeypatch):
    monkeypatch.setattr(clinic_agent, "GREETING", "Clinic.")
    script = replying([ToolCall("c1", "end_call", "{}")])
    async with serving(script) as server, anyio.create_task_group() as tasks:
        tasks.start_soon(clinic_agent.answer_the_phone, server.url, None)
        await eventually(server.connections)
        await anyio.sleep(0.2)
        async with WAYS["twilio"](server.url) as caller:
            await caller.first_sound(after=0)
            await caller.wait_for_quiet(0.5)
            spoke = await caller.say(tones("no thanks", 24_000))
            await eventually(lambda: len(server.connections()) == 1)
        tasks.cancel_scope.cancel()
    assert script.llm.requests[-1].instructions == clinic_agent.INSTRUCTIONS
    assert script.llm.prompt() == [("assistant", "Clinic."), ("user", "no thanks")]
    goodbye_s = sum(sound.end - sound.start for sound in caller.sounds(after=spoke))
    assert goodbye_s == pytest.approx(0.3 * len(clinic_agent.GOODBYE.split()), abs=0.05)
