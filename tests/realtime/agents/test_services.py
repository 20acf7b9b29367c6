"""What an agent reaches outside the server: addresses, MCP servers, a thinker and a receiver."""

import hmac
import json
import sys
from pathlib import Path

import anyio
import pytest
from click.testing import CliRunner

from antiphon.cli.main import main
from antiphon.engine.forms.clerk import Clerk
from tests.doubles.caller import DONE, calling, serving
from tests.doubles.stages import Script, replying
from tests.engine.forms.test_spoken_consent import LiteralReader
from tests.realtime.agents.helpers import call_of, results, web_service, written
from tests.realtime.phone.carrier import dialling
from tests.realtime.recording.test_call_records import VERSION_1, recording_to
from tests.realtime.sockets import UNPACED, eventually

pytestmark = pytest.mark.anyio

# Written by the first release that made reports. Never change it: add another beside it.
REPORT_1 = Path(__file__).with_name("report_1.json")
ROOMS = """
    [[tool]]
    name = "rooms"
    description = "Count the free rooms."
    url = "${HOTEL_URL}/rooms"
    headers = { Authorization = "Bearer ${HOTEL_KEY}" }
    parameters = { day = "The day" }
"""
POOL = """
    import os
    from mcp.server import MCPServer
    from mcp.types import ToolAnnotations

    server = MCPServer("pool", log_level="CRITICAL")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def temperature(die: bool = False) -> str:
        if die:
            os._exit(1)
        return f"{os.environ['DEGREES']} degrees, key {os.environ.get('HOTEL_KEY')}"

    @server.tool()
    def drain() -> str:
        return "Empty."

    @server.tool()
    def heat() -> str:
        return "Warm."

    server.run()
"""


@pytest.fixture(autouse=True)
def hotel_key(monkeypatch):
    monkeypatch.setenv("HOTEL_KEY", "swordfish")


async def ask_and_wait(caller, script):
    """Returns once the model has been given the result of the tool that it calls."""
    asked = len(script.llm.requests)
    await caller.ask()
    await eventually(lambda: len(script.llm.requests) == len(caller.seen(DONE)) == asked + 2)


def typing(script, path):
    return calling(script, settings={"agent": [path]}, microphone=False, turn_taking=UNPACED)


async def test_an_address_gets_the_arguments_as_its_body_and_leads_nowhere_else(
    tmp_path, monkeypatch, caplog
):
    day = "../x?y=${HOTEL_KEY}\r\nHost: z"
    script = replying(call_of("rooms", day=day), "Yes.", call_of("rooms", "c2", day="x"), "No.")
    async with web_service(answer="Key swordfish has 3.", headers="Set-Cookie: a=b\r\n") as service:
        monkeypatch.setenv("HOTEL_URL", service.url)
        async with typing(script, written(tmp_path, ROOMS)) as caller:
            await ask_and_wait(caller, script)
            service.status, service.headers = 307, f"Location: {service.url}/other\r\n"
            await ask_and_wait(caller, script)
    (path, headers, body), (_, later_headers, _) = service.requests
    assert (path, headers["authorization"]) == ("/rooms", "Bearer swordfish")
    assert json.loads(body) == {"day": day} and "cookie" not in later_headers
    assert results(script) == ["Key **** has 3.", '{"error": "the tool answered with status 307"}']
    assert "swordfish" not in json.dumps(caller.events) + caplog.text


async def test_an_mcp_server_that_dies_is_reported_and_started_again(tmp_path):
    text = f"""
        [[mcp]]
        command = [{json.dumps(sys.executable)}, "tools.py"]
        env = {{ DEGREES = "28" }}
        confirm = {{ heat = false }}
    """
    script = replying(call_of("temperature", die=True), "No.", call_of("temperature", "c2"), "Yes.")
    async with typing(script, written(tmp_path, text, tools=POOL)) as caller:
        await ask_and_wait(caller, script)
        await ask_and_wait(caller, script)
    marks = {tool.name: tool.confirm for tool in script.llm.requests[0].tools}
    assert marks == {"temperature": False, "drain": True, "heat": False}
    failure, reading = results(script)
    assert "closed the connection" in json.loads(failure)["error"]
    assert reading == "28 degrees, key None"


async def test_the_thinker_gets_the_call_and_its_answer_is_said_word_for_word(tmp_path):
    choice = {"delta": {"content": "Take the ferry."}, "finish_reason": "stop"}
    stream = f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n"
    llm = replying(call_of("ask_expert", query="Which way?")).llm
    async with web_service(answer=stream, headers="Content-Type: text/event-stream\r\n") as service:
        text = f'[thinker]\nurl = "{service.url}"\nmodel = "big"\napi_key = "${{HOTEL_KEY}}"'
        async with typing(Script(Clerk(llm, LiteralReader())), written(tmp_path, text)) as caller:
            await caller.ask("I am in Oban.")
            await caller.until(DONE, 2)
    assert caller.spoken() == "Take the ferry." and len(llm.requests) == 1
    ((path, headers, body),) = service.requests
    assert (path, headers["authorization"]) == ("/v1/chat/completions", "Bearer swordfish")
    assert json.loads(body)["messages"][-1]["content"] == "I am in Oban. Which way?"


async def test_a_report_outlasts_a_failing_receiver_and_a_restart(tmp_path, monkeypatch):
    script = replying(call_of("rooms", day="4111 1111 1111 1111"), "We have three.")
    settings = {"report_secret": "sesame", "report_dir": tmp_path / "reports", "phone_greeting": ""}
    async with web_service() as service, web_service(status=503) as receiver:
        monkeypatch.setenv("HOTEL_URL", service.url)
        settings["agent"] = [written(tmp_path, f'on_call_end = "{receiver.url}"\n{ROOMS}')]
        async with serving(script, **settings, **recording_to(tmp_path / "calls")) as server:
            async with dialling(server, microphone=False) as phone:
                for key in "4111111111111111#":
                    phone.tell("dtmf", digit=key)
                await eventually(lambda: len(script.llm.requests) == 2)
                await anyio.sleep(1.5)
                phone.tell("stop")
            await eventually(lambda: len(receiver.requests) >= 2)
        (stored,) = (tmp_path / "reports").glob("*/*.json")
        # A report of the first format, which an earlier release may have left behind.
        stored.with_name("0-report.json").write_bytes(REPORT_1.read_bytes())
        receiver.status, receiver.requests = 204, []
        async with serving(script, **settings):
            await eventually(lambda: not stored.exists())
    (*_, old), (_, headers, body) = receiver.requests
    sent_at, digest = (part.partition("=")[2] for part in headers["antiphon-signature"].split(","))
    assert digest == hmac.new(b"sesame", f"{sent_at}.".encode() + body, "sha256").hexdigest()
    report, sample = json.loads(body), json.loads(REPORT_1.read_bytes())
    assert old == REPORT_1.read_bytes() and set(report) >= set(sample)
    for name in set(sample) - {"id", "call_id", "started_at", "duration_s"}:
        assert untimed(report[name]) == untimed(sample[name])
    assert b"4111 1111 1111 1111" in service.requests[0][2]

    (record,) = (tmp_path / "calls").glob("*/record.jsonl")
    assert "****1111" in record.read_text() and "1111 1111" not in record.read_text()
    assert "+15550100 to ? (twilio CA1)" in inspected(record.parent)
    (tmp_path / "calls" / "old").symlink_to(VERSION_1)
    assert inspected(tmp_path / "calls").endswith("2 of 2 calls.\n")
    found = inspected(tmp_path / "calls", "--search", "ROOMS ARE")
    assert "+15550100" in found and found.endswith("Three rooms are free.\n1 of 2 calls.\n")


def untimed(value):
    if isinstance(value, list):
        return [untimed(each) for each in value]
    return value | {"at_s": 0} if isinstance(value, dict) else value


def inspected(*arguments):
    result = CliRunner().invoke(main, ["inspect", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    return result.output
