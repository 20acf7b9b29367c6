"""The real `DuplexClient` and the real server, with a tool, whatever happens in whatever order."""

import asyncio
import json
from collections import Counter
from unittest.mock import patch

import anyio
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed

from antiphon.clients import DuplexClient, ServerError, Tool
from antiphon.engine.llm.base import ToolCall
from tests.doubles.caller import CALLED, DUPLEX, Caller, assert_responses_are_well_formed, serving
from tests.doubles.stages import COUNT, NOISE, Script, ScriptedLlm
from tests.doubles.virtual_time import on_virtual_time


class Socket(Caller):
    """Stands in for the client's WebSocket. The microphone's audio goes the same way."""

    def __init__(self, path, strict):
        super().__init__(path, strict)
        self._incoming = asyncio.Queue()

    async def take_frame(self, message):
        await super().take_frame(message)
        if message["type"] != "websocket.accept":
            self._incoming.put_nowait(message.get("text"))

    async def send(self, text, **fields):
        self.send_frame(json.dumps({"type": text, **fields}) if fields else text)

    async def recv(self):
        if (text := await self._incoming.get()) is None:
            raise ConnectionClosed(None, None)
        return text

    async def __aiter__(self):
        while True:
            yield await self.recv()

    async def close(self):
        self._incoming.put_nowait(None)


def look(name, takes_s):
    return ToolCall(name, "look", json.dumps({"name": name, "takes_s": takes_s}))


SOUNDS = ["um", "yeah", NOISE]
replies = st.lists(
    st.sampled_from([(0,), (0.3,), (2,), (0, 2), (1, 0.05), ("Let me see.", 1), (COUNT,)]),
    min_size=1,
    max_size=3,
)
waits = st.tuples(st.just("wait"), st.sampled_from([0.01, 0.1, 0.25, 0.45, 1.1]))
sounds = st.tuples(st.just("say"), st.sampled_from(SOUNDS))
demands = st.one_of(
    st.tuples(st.just("say"), st.sampled_from(["hello", "stop", "go on"])),
    st.tuples(st.just("client"), st.sampled_from(["ask", "say", "cancel", "update"])),
)
fuzzed = settings(
    max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)


async def play(plan, steps):
    """A number in one of the planned replies is a call of a tool that takes so long."""
    ran = []

    async def handler(tool_call):
        ran.append(tool_call.arguments["name"])
        await asyncio.sleep(tool_call.arguments["takes_s"])
        return f"found {tool_call.arguments['name']}"

    written = [
        [part if isinstance(part, str) else look(f"{n}.{m}", part) for m, part in enumerate(reply)]
        for n, reply in enumerate(plan)
    ]
    script = Script(ScriptedLlm([*written, "Sure."]))
    tools, quiet = [Tool("look", "", {}, handler)], {"echo_cancellation": False}
    async with serving(script) as server, server.connect(DUPLEX, kind=Socket) as socket:
        with patch("antiphon.clients.connection.dial", return_value=socket):
            async with DuplexClient(tools=tools, turn_taking=quiet) as client:
                socket.start_microphone()
                await client.ask("Look.")
                for action, value in steps:
                    await perform(client, socket, action, value)
                await anyio.sleep(4)
                socket.muted = True
                await anyio.sleep(100)
                assert_responses_are_well_formed(socket)
                history = client.history
    results = [item for item in history if item["type"] == "function_call_output"]
    called = [json.loads(event["arguments"])["name"] for event in socket.seen(CALLED)]
    assert ran == called
    assert Counter(item["output"] for item in results) == Counter(f"found {n}" for n in called)
    return socket, script, ran


async def perform(client, socket, action, value):
    match action, value:
        case "wait", _:
            await anyio.sleep(value)
        case "say", _:
            await socket.say(value)
        case _, "update":
            await client.update(speed=1.0)
        case _, "cancel":
            await client.cancel()
        case _:
            try:
                await getattr(client, value)("Hello.")
            except ServerError as error:
                assert error.code == "response_already_active"


@fuzzed
@given(replies, st.lists(waits | sounds | demands, max_size=10))
@on_virtual_time
async def test_each_tool_call_runs_once_and_its_result_arrives_once(plan, steps):
    await play(plan, steps)


@fuzzed
@given(replies, st.lists(waits | sounds, max_size=8))
@example([(2,)], [("wait", 0.45), ("say", NOISE)])
@on_virtual_time
async def test_each_result_is_spoken_about_if_the_caller_only_makes_sounds(plan, steps):
    socket, script, ran = await play(plan, steps)
    last_prompt = [text for role, text in script.llm.prompt() if role == "tool"]
    assert sorted(last_prompt) == sorted(f"found {name}" for name in ran)
    assert socket.statuses()[-1] == "completed" and not socket.seen("error")
