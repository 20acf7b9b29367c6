"""Whatever comes in whatever order, responses stay well formed and the session keeps working."""

import anyio
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from antiphon.engine.llm.base import ToolCall
from tests.doubles.caller import AUDIO, DONE, DUPLEX, GA, assert_responses_are_well_formed, calling
from tests.doubles.stages import COUNT, NOISE, Script, ScriptedLlm, UnitModel
from tests.doubles.virtual_time import on_virtual_time

REPLIES = [
    "Sure.",
    COUNT,
    "",
    [0.7, "Really?"],
    ["Well", RuntimeError()],
    [ToolCall("c", "f", "{}")],
]
EVENTS = [
    "input_audio_buffer.commit",
    "input_audio_buffer.clear",
    "response.create",
    "response.cancel",
    "output_audio_buffer.clear",
]
actions = st.one_of(
    st.tuples(st.just("say"), st.sampled_from(["hello", "yeah", "stop", "go on", "a", NOISE])),
    st.tuples(st.just("send"), st.sampled_from(EVENTS)),
    st.tuples(st.just("tick"), st.sampled_from([0.01, 0.1, 0.25, 0.45, 1.1, 3.0])),
    st.tuples(st.just("item"), st.sampled_from(["truncate", "delete"])),
    st.tuples(st.just("detect"), st.sampled_from([None, {"type": "server_vad"}])),
    st.tuples(st.just("mute"), st.booleans()),
)


async def perform(caller, action, value):
    if action == "say":
        caller.start_saying(value)
        await anyio.sleep(0.3)
    elif action == "send":
        await caller.send(value)
    elif action == "tick":
        await anyio.sleep(value)
    elif action == "mute":
        caller.muted = value
    elif action == "detect":
        await caller.send("session.update", session={"turn_detection": value})
    elif added := caller.seen("conversation.item.added"):
        target = {"item_id": added[-1]["item"]["id"], "content_index": 0, "audio_end_ms": 200}
        await caller.send(f"conversation.item.{value}", **target)


@settings(
    max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(actions, min_size=4, max_size=25),
    st.lists(st.sampled_from(REPLIES), max_size=4),
    st.sampled_from([GA, DUPLEX]),
    st.booleans(),
)
@on_virtual_time
async def test_each_response_is_created_once_and_done_once(steps, replies, path, native):
    script = Script(ScriptedLlm([*replies, "Sure."]), native=UnitModel() if native else None)
    async with calling(script, path) as caller:
        for step in steps:
            await perform(caller, *step)
        await anyio.sleep(30)
        assert_responses_are_well_formed(caller)

        script.llm.replies, caller.muted = ["Sure."], False
        await caller.send("session.update", session={"turn_detection": {"type": "semantic_vad"}})
        await anyio.sleep(15)
        deltas = len(caller.seen(AUDIO))
        await caller.say("what time is it")
        await anyio.sleep(8)
    assert_responses_are_well_formed(caller)
    assert len(caller.seen(AUDIO)) > deltas
    assert caller.seen(DONE)[-1]["response"]["status"] == "completed"
