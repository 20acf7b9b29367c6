"""What one call may take from the others, and what a busy server gives up."""

from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace

import anyio
import numpy as np
import pytest

from antiphon.engine.compute.load import Load
from antiphon.engine.compute.priority import SPARE_AFTER_S, Priority, urgency_of
from tests.doubles.caller import DONE, calling, serving
from tests.doubles.stages import Script, ScriptedLlm, ToneAsr
from tests.doubles.virtual_time import InlineCompute, on_virtual_time
from tests.realtime import sockets

WORDS = "one two three four five six seven eight nine"


@dataclass
class Costly(Script):
    call_cost: float = 1.0

    @asynccontextmanager
    async def load(self, settings):
        async with super().load(settings) as stages:
            yield replace(stages, load=Load(1, self.call_cost, anyio.current_time))


@pytest.mark.anyio
async def test_a_server_that_cannot_keep_up_refuses_a_call_and_says_so():
    async with sockets.serving(Costly()) as server, server.call() as staying:
        async with server.call(), server.connect() as extra:
            assert await extra.closed() == 1013
            health = await server.http("GET", "/health")
            await staying.reply()
        await sockets.eventually(lambda: not server.app.state.switchboard.busy)
        assert (await server.http("GET", "/health")).status_code == 200
    assert (health.status_code, health.json()["status"]) == (503, "busy")
    (error,) = [event["error"] for event in extra.events]
    assert error["code"] == "resource_exhausted" and "keep up" in error["message"]
    assert server.metric("refusals_total", reason="busy") == 1


@on_virtual_time
async def test_callers_who_dial_in_the_same_instant_each_count_those_before_them():
    async with (
        serving(Costly(call_cost=0.09), max_sessions=12) as server,
        AsyncExitStack() as stack,
    ):
        callers = [await stack.enter_async_context(server.connect()) for _ in range(12)]
        for caller in callers:
            caller.start_microphone()
        await anyio.sleep(8)
        opened = [event["at"] for each in callers for event in each.seen("session.created")]
        assert np.diff(sorted(opened))[1:].min() > 1 and len(opened) == 6
        assert server.metric("refusals_total", reason="busy") == 6


@pytest.mark.anyio
async def test_that_refusal_can_be_turned_off():
    async with (
        sockets.serving(Costly(), refuse_when_busy=False) as server,
        server.call(),
        server.call(),
        server.call() as third,
    ):
        assert (await third.reply())["status"] == "completed"
        assert (await server.http("GET", "/health")).json()["status"] == "ok"


@dataclass
class CountingAsr(ToneAsr):
    readings: int = 0

    def decode(self, audio, options, due):
        self.readings += 1
        return super().decode(audio, options, due)


@pytest.mark.parametrize(("call_cost", "partials"), [(0.01, True), (1, False)])
@on_virtual_time
async def test_a_busy_server_transcribes_a_turn_only_at_its_pause(call_cost, partials):
    script = Costly(asr=CountingAsr(), call_cost=call_cost)
    async with serving(script) as server, server.call(), server.call() as caller:
        await caller.say(WORDS)
        await caller.until(DONE)
    assert (script.asr.readings > 1) is partials
    assert script.llm.requests[-1].messages[-1].text.startswith(WORDS)


@on_virtual_time
async def test_text_that_is_far_ahead_of_any_reader_only_fills_spare_time():
    slack = []

    class Writer(ScriptedLlm):
        async def generate(self, request, due):
            for _ in range(60):
                slack.append(due() - anyio.current_time())
                yield "word "
                await anyio.sleep(0.03)

    async with calling(Script(Writer()), microphone=False) as caller:
        await caller.request("response.create", DONE, response={"output_modalities": ["text"]})
    assert slack[0] < 0.2 and min(slack) >= 0 and min(slack[30:]) > SPARE_AFTER_S


@on_virtual_time
async def test_a_draft_ranks_below_answers_until_its_turn_ends():
    priorities = []

    class Writer(ScriptedLlm):
        async def generate(self, request, due):
            for _ in range(25):
                priorities.append(urgency_of(due).priority)
                await anyio.sleep(0.1)
            yield "Fine."

    async with calling(Script(Writer())) as caller:
        await caller.say(WORDS)
        await caller.until(DONE)
    assert (priorities[0], priorities[-1]) == (Priority.DRAFT, Priority.ANSWER)


@on_virtual_time
async def test_a_burst_of_items_is_read_ahead_once_it_is_over():
    prepared = []

    class Reader(ScriptedLlm):
        async def prepare(self, request, due):
            prepared.append(request.messages)

    async with calling(Script(Reader()), microphone=False) as caller:
        for number in range(50):
            content = [{"type": "input_text", "text": str(number)}]
            item = {"type": "message", "role": "user", "content": content}
            await caller.send("conversation.item.create", item=item)
            await anyio.sleep(0.02)
        await anyio.sleep(1)
    assert len(prepared) <= 3
    assert prepared[-1][-1].text == " ".join(map(str, range(50)))


@dataclass
class LaneWatcher(InlineCompute):
    jobs: list = field(default_factory=list)

    async def run(self, job, due):
        self.jobs.append(job)
        return await super().run(job, due)


@pytest.mark.parametrize(("wait_s", "slowed"), [(1, False), (0, True)])
@on_virtual_time
async def test_only_audio_that_outruns_the_clock_waits_for_a_lane(wait_s, slowed):
    script = Costly(compute=LaneWatcher())
    async with calling(script, microphone=False) as caller:
        for _ in range(30):
            await caller.append(np.zeros(caller.rate, "f"))
            await anyio.sleep(wait_s)
        await caller.request("input_audio_buffer.clear", "input_audio_buffer.cleared")
    assert bool(script.compute.jobs) is slowed
