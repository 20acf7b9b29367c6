"""The clinic's appointment line, from its greeting to its hang-up."""

import json
from pathlib import Path

import anyio
import pytest
from click.testing import CliRunner

from antiphon.cli.main import main
from antiphon.demos import clinic_agent
from antiphon.engine.llm.base import ToolCall
from tests.doubles.caller import AUDIO, CALLED, DONE, calling, tool_result
from tests.doubles.stages import replying
from tests.doubles.virtual_time import on_virtual_time
from tests.server_process import server_process

pytestmark = pytest.mark.long

SCRIPT = Path(clinic_agent.__file__).with_name("clinic_call.toml")


@pytest.mark.slow
def test_the_clinic_agent_holds_a_whole_spoken_call_with_the_default_models(tmp_path):
    assert len(clinic_agent.INSTRUCTIONS.split()) >= 400
    calls, report = tmp_path / "calls", tmp_path / "report.json"
    flags = ["--script", SCRIPT, "--agent", "antiphon.demos.clinic_agent:clinic_agent"]
    # Other tests share the cores, and this one is about what happens, not how soon.
    flags += ["--patience-s", 120, "--json", report]
    with server_process("--record-dir", calls, "--stage-timeout-s", 120) as server:
        result = CliRunner().invoke(main, ["eval", "--url", server.ws_url, *map(str, flags)])
    assert result.exit_code == 0, result.output
    assert "Booked: Tuesday at 10:30" in result.output
    (turns,) = json.loads(report.read_text())["scripts"].values()
    assert "One moment" in turns[3]["said"]

    (call,) = calls.iterdir()
    shown = CliRunner().invoke(main, ["inspect", str(call)])
    assert shown.exit_code == 0, shown.output
    for text in (clinic_agent.GREETING, "book_appointment(", clinic_agent.GOODBYE, "client_close"):
        assert text in shown.output


@pytest.mark.parametrize("preamble", [[], ["Sure."], ["Let me look at Tuesday for you."]])
@on_virtual_time
async def test_the_clinics_slow_tool_leaves_no_silence_over_a_second_and_a_half(preamble):
    script = replying([*preamble, ToolCall("a", "find_time", "{}")], "Ten thirty is free.")
    session = {
        "tools": [tool.declaration() for tool in clinic_agent.TOOLS],
        "holding_phrase": clinic_agent.HOLDING_PHRASE,
    }
    async with calling(script, **session) as caller:
        end = await caller.say("book please")
        await caller.until(CALLED)
        await anyio.sleep(3)
        await caller.send("conversation.item.create", item=tool_result("a"))
        await caller.send("response.create")
        await anyio.sleep(8)
    assert caller.spoken().endswith("Ten thirty is free.") and caller.seen(DONE)
    assert max([caller.seen(AUDIO)[0]["at"] - end, *caller.gaps()]) <= 1.5
