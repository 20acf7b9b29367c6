"""A mistake in an agent's file stops the start, and says where it is and how to mend it."""

import pytest
from click.testing import CliRunner

from antiphon.cli.main import main
from antiphon.engine.errors import SetupError
from antiphon.realtime.agents.file import read_agent_file
from antiphon.realtime.agents.python_tool import PythonTool
from tests.realtime.agents.helpers import written
from tests.realtime.sockets import serving

TOOL = '[[tool]]\nname = "a"\ndescription = "A."\n'
URL = 'url = "http://127.0.0.1/"\n'


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '# A hotel.\ngreting = "Hi"',
            "line 2: greting: there is no such key; did you mean greeting?",
        ),
        ('instructions = """a\nb"""\nspeed = 9', "line 3: speed: Input should be less than"),
        ("tools = []", "line 1: tools: there is no such key; did you mean tool?"),
        ('[tool]\nname = "a"', "line 1: tool: there may be several, so write [[tool]]"),
        (TOOL + URL + TOOL, "line 5: tool: give either url"),
        (TOOL + URL + TOOL + URL, "line 6: tool.name: there are two tools named a"),
        (TOOL + URL + 'greeting = "Hi"', "line 5: tool.greeting: this key belongs at the top"),
        (TOOL + 'url = "hotel.example"', "line 4: tool.url: give an address that starts with"),
        (TOOL + 'url = "${NO_SUCH_URL}"', "line 4: tool.url: the environment variable NO_SUCH_URL"),
        (TOOL + URL + "parameters.day.type = 'day'", "line 5: tool.parameters: this is not a JSON"),
        (TOOL + 'python = "no_such_tools:a"', "line 4: tool.python: cannot load it; ModuleNot"),
        ('[turn_detection]\neagernes = "low"', "line 2: turn_detection.eagernes: there is no such"),
        ('instructions = "prompt.md"', "line 1: instructions: cannot read"),
        ('language = "klingon"', "line 1: language: unknown language"),
        ('on_call_end = "http://127.0.0.1/"', "line 1: on_call_end: reports are signed; set ANTI"),
        ('[[handoff]]\nto = "x.toml"\ndescription = "X."', "line 2: handoff.to: there is no file"),
        ('[[mcp]]\ncommand = ["./no-such-program"]', "line 2: mcp.command: the server did not"),
        ("# Nothing yet.", "is empty; begin with instructions"),
        ("greeting = Hello", "is not valid TOML: Invalid value (at line 1"),
    ],
)
async def test_a_mistake_names_its_line_and_key(tmp_path, text, message):
    with pytest.raises(BaseException) as raised:
        async with serving(agent=[written(tmp_path, text)]):
            pass
    (error,) = getattr(raised.value, "exceptions", [raised.value])
    assert isinstance(error, SetupError)
    assert "hotel.toml" in str(error) and message in str(error)


def test_a_refused_value_from_the_environment_is_not_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("HOTEL_KEY", "swordfish\nX: y")
    with pytest.raises(SetupError, match="a header is one line") as raised:
        read_agent_file(written(tmp_path, TOOL + URL + 'headers.Key = "${HOTEL_KEY}"'))
    assert "swordfish" not in str(raised.value)


def test_instructions_come_from_a_file_beside_the_agent_as_windows_saves_it(tmp_path):
    (tmp_path / "front desk.txt").write_text("Café.\r\nBe brief.\r\n", "utf-16")
    file = read_agent_file(written(tmp_path, 'instructions = "front desk.txt"'))
    assert file.instructions() == "Café.\nBe brief."


@pytest.mark.anyio
async def test_a_function_gives_its_schema_and_gets_the_types_that_it_names(tmp_path):
    source = '''
        from __future__ import annotations
        from datetime import date
        from typing import Annotated

        def rooms(day: Annotated[date, "The first night"], json: int = 2):
            """Count the rooms.

            This part is for programmers."""
            return {"weekday": day.strftime("%A"), "nights": json}
    '''
    written(tmp_path, "", tools=source)
    tool = PythonTool("tools:rooms", tmp_path)
    assert tool.description == "Count the rooms."
    assert tool.schema == {
        "type": "object",
        "properties": {
            "day": {"type": "string", "format": "date", "description": "The first night"},
            "json": {"type": "integer", "default": 2},
        },
        "required": ["day"],
    }
    assert await tool.run({"day": "2027-03-12"}, ()) == '{"weekday":"Friday","nights":2}'


def test_init_writes_an_agent_and_overwrites_nothing(tmp_path):
    assert CliRunner().invoke(main, ["init", str(tmp_path)]).exit_code == 0
    assert read_agent_file(tmp_path / "agent.toml").table.tool[0].confirm
    (tmp_path / "faq.md").write_text("Mine.")
    assert CliRunner().invoke(main, ["init", str(tmp_path)]).exit_code == 1
    assert (tmp_path / "faq.md").read_text() == "Mine."


@pytest.mark.slow
def test_the_starter_passes_its_spoken_call_with_no_server_running(tmp_path):
    CliRunner().invoke(main, ["init", str(tmp_path)])
    flags = ["--agent", tmp_path / "agent.toml", "--script", tmp_path / "call.toml"]
    # Other tests share the cores, and this one is about what happens, not how soon.
    env = {"ANTIPHON_STAGE_TIMEOUT_S": "120", "ANTIPHON_ASR": "openai/whisper-base"}
    result = CliRunner().invoke(main, ["eval", "--patience-s", "120", *map(str, flags)], env=env)
    assert result.exit_code == 0, result.output
