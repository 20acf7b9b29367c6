"""`antiphon eval --script`, against the real server with scripted stages."""

import json
from functools import partial

import anyio
import pytest
from click.testing import CliRunner

from antiphon.cli.main import main
from antiphon.clients import write_wav
from antiphon.clients.evaluation.expectations import Observed, ToolCallMade, misses
from antiphon.clients.evaluation.script import Expect
from antiphon.engine.llm.base import ToolCall
from tests.doubles.stages import COUNT, replying, tones
from tests.realtime.sockets import serving

PASSING = f"""
greeting = "{COUNT}"
session.turn_taking.echo_cancellation = false

[tools.look]
arguments.day = "A day"
result = "Sunny"
takes_s = 1

[[turn]]
play = "the weather.wav"
interrupt = true
expect = {{ interrupted = true, call = "look", arguments.day = "monday", said = "it is sunny" }}
"""
AGENT = """
from antiphon.clients import DuplexClient, Tool

async def end(call):
    call.hang_up("Bye.")

def agent(url, **options):
    return DuplexClient(url, tools=[Tool("end", "", {}, end)], **options)
"""
MISSING = """
[[turn]]
play = "the weather.wav"
expect = { said = "sunny", hang_up = true, not_called = ["ned", "end"] }

[[turn]]
play = "the weather.wav"
"""


def evaluate(folder, text, url, *flags, encoding="utf-8"):
    write_wav(folder / "the weather.wav", tones("the weather", 24_000))
    (folder / "call.toml").write_text(text, encoding, newline="\r\n")
    return CliRunner().invoke(main, ["eval", f"--script={folder}/call.toml", "--url", url, *flags])


@pytest.mark.anyio
async def test_a_script_interrupts_waits_for_a_tool_and_passes(tmp_path):
    script = replying([ToolCall("a", "look", '{"day": "Monday"}')], "It is sunny.")
    async with serving(script) as server:
        flag = f"--json={tmp_path}/out.json"
        run = partial(evaluate, tmp_path, PASSING, server.url, flag, encoding="utf-8-sig")
        result = await anyio.to_thread.run_sync(run)
    assert result.exit_code == 0 and "All 1 turns passed" in result.output, result.output
    ((turn,),) = json.loads((tmp_path / "out.json").read_text())["scripts"].values()
    assert turn["transcript"] == "the weather" and turn["longest_silence_s"] > 1


@pytest.mark.anyio
async def test_a_miss_by_the_users_own_agent_is_named_and_fails_the_command(tmp_path):
    (tmp_path / "mine.py").write_text(AGENT)
    async with serving(replying([ToolCall("a", "end", "{}")])) as server:
        run = partial(evaluate, tmp_path, MISSING, server.url, f"--agent={tmp_path}/mine.py:agent")
        result = await anyio.to_thread.run_sync(run)
    missed = [line.strip() for line in result.output.splitlines() if "missed:" in line]
    assert missed == [
        "missed: 'sunny' was not said",
        "missed: end was called",
        "missed: not_called names 'ned', but the agent has no such tool",
        "missed: the call had ended",
    ], result.output
    assert result.exit_code == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "turn: Field required"),
        ("[[turn]\n", "not TOML"),
        ("[[turn]]\n[[turn]]\nexpect.sayd = 'x'", "turn 2 expect: there is no key 'sayd'; did you"),
        ("[[turn]]\nsay = 'a'\nplay = 'b'", "not both"),
        ("[[turn]]\nexpect.arguments.day = 'a'", "needs call"),
        ("session.greeting = 'Hi'\n[[turn]]", "greeting is not a session setting"),
        ("session.tools = []\n[[turn]]", "tools is not a session setting"),
        ("session.instructions = 2027-01-05\n[[turn]]", "session instructions"),
        ("[[turn]]\nplay = 'gone.wav'", "gone.wav"),
    ],
)
def test_a_bad_script_is_refused_before_any_call(text, message, tmp_path, dead_url):
    result = evaluate(tmp_path, text, dead_url)
    assert result.exit_code == 1 and message in result.output


BOOKED = Observed(
    said="It's often 10:30, OK?",
    calls=(ToolCallMade("book", '{"phone": "555-0142"}'),),
    longest_silence_s=2,
)


@pytest.mark.parametrize(
    ("expect", "miss"),
    [
        ({"said": ["ten thirty | 10.30", "it’s OFTEN"], "not_said": "ten"}, None),
        ({"said": "ten"}, "'ten' was not said"),
        ({"not_said": "ok"}, "'ok' was said"),
        ({"call": "book", "arguments": {"phone": 5550142}, "max_silence_s": 2}, None),
        ({"call": "book", "arguments": {"day": "Monday"}}, "book was not called with"),
        ({"call": "book", "arguments": {"phone": "555 014"}}, "book was not called with"),
        ({"said": "1030", "not_said": ["1", "0:30", "10:3"]}, None),
        ({"call": "find"}, "find was not called"),
        ({"not_called": "book"}, "book was called"),
        ({"reply": False}, "there was a reply"),
        ({"interrupted": True}, "no reply was interrupted"),
        ({"hang_up": True}, "did not hang up"),
        ({"max_silence_s": 1.5}, "a silence of 2.0 s"),
    ],
)
def test_each_expectation_can_be_met_and_missed(expect, miss):
    found = list(misses(Expect(**expect), BOOKED))
    assert [miss in each for each in found] == ([True] if miss else [])


def test_silence_and_a_failed_stage_are_misses_without_being_asked_about():
    seen = Observed(failures=("llm failed",))
    assert list(misses(Expect(), seen)) == ["llm failed", "there was no reply"]
