"""An agent's description reaches the model whole, by every way in."""

import anyio
import pytest

from antiphon.engine.duplex.base import Capabilities
from antiphon.engine.duplex.cascade import Cascade
from antiphon.realtime.calls.agent import AgentSpec
from antiphon.realtime.openai.session.spec import SessionSpec
from tests.doubles.caller import DONE, DUPLEX, GA, calling, serving
from tests.doubles.stages import Script
from tests.doubles.virtual_time import on_virtual_time
from tests.realtime.live import caller as live
from tests.realtime.phone.carrier import AGENTS, INCOMING, dialling

BOOK = {"type": "function", "name": "book", "confirm": True}
CLOCK = {"type": "function", "name": "clock"}


def marks(script):
    return {tool.name: tool.confirm for tool in script.llm.requests[-1].tools}


def test_the_realtime_protocol_adds_nothing_to_an_agent_by_default():
    agent = AgentSpec(instructions="Be brief.", tools=[BOOK], speed=1.5, tool_timeout_s=3)
    assert SessionSpec(**dict(agent)).session_config(None, ()) == agent.session_config(None, ())


@pytest.mark.parametrize("path", [GA, DUPLEX])
@pytest.mark.parametrize("book", [BOOK, {"function": {"name": "book"}, "confirm": True}])
@on_virtual_time
async def test_a_realtime_tool_keeps_its_mark_through_a_later_update(path, book):
    script = Script()
    async with calling(script, path, tools=[book, CLOCK]) as caller:
        await caller.send("session.update", session={"instructions": "Be brief."})
        await caller.ask()
        await caller.until(DONE)
    assert marks(script) == {"book": True, "clock": False}


@on_virtual_time
async def test_a_mark_that_the_duplex_model_would_ignore_is_refused(monkeypatch):
    monkeypatch.setattr(Cascade, "capabilities", Capabilities(period_s=0.2, tools=True))
    async with serving(Script()) as server, server.connect(DUPLEX) as caller:
        await caller.send("session.update", session={"tools": [BOOK]})
        assert "for confirmation" in (await caller.until("error"))["error"]["message"]


@on_virtual_time
async def test_a_live_tool_keeps_its_mark_through_appended_instructions():
    script = Script()
    delegation = {"type": "responses", "responses": {"tools": [BOOK, CLOCK]}}
    async with live.calling(script, delegation=delegation) as caller:
        await caller.add_context("instructions", "Greet the caller.")
        await caller.until(live.SAID)
    assert marks(script) == {"book": True, "clock": False}


@on_virtual_time
async def test_a_sideband_adds_its_tools_to_the_telephone_agent():
    script = Script()
    async with (
        serving(script, phone_instructions="Phone.") as server,
        server.connect(AGENTS) as agent,
    ):
        await anyio.sleep(0.1)
        async with dialling(server) as phone:
            path = f"/v1/realtime?call_id={(await agent.until(INCOMING))['call_id']}"
            async with server.connect(path) as sideband:
                await sideband.send("session.update", session={"tools": [BOOK, CLOCK]})
                await phone.say("hello")
                await sideband.until(DONE)
    assert marks(script) == {"book": True, "clock": False}
    assert script.llm.requests[-1].instructions == "Phone."
