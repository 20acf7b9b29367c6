"""Whatever comes in whatever order, every request is answered and the session keeps working."""

from collections import Counter

import anyio
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import ToolCall
from antiphon.engine.session.commands import SetAttached
from tests.doubles.caller import (
    AUDIO,
    COMMITTED,
    DONE,
    DUPLEX,
    GA,
    NOT_TRANSCRIBED,
    STARTED,
    TRANSCRIBED,
    assert_responses_are_well_formed,
    calling,
    side_response,
    tool_result,
    user_text,
)
from tests.doubles.stages import COUNT, NOISE, Script, ScriptedLlm, UnitModel
from tests.doubles.virtual_time import on_virtual_time

pytestmark = pytest.mark.long(default_models=False)

REPLIES = [
    "Sure.",
    COUNT,
    "",
    [0.7, "Really?"],
    ["Well", RuntimeError()],
    [ToolCall("c", "f", "{}")],
    ["Let me see.", ToolCall("c", "f", "{}"), ToolCall("d", "f", "{}")],
]
EVENTS = [
    "input_audio_buffer.commit",
    "input_audio_buffer.clear",
    "response.cancel",
    "output_audio_buffer.clear",
    "barge_in",
]
REQUESTS = [
    {},
    {"say": COUNT},
    {"say": "Hi.", "interruptible": False},
    {"conversation": "none"},
    side_response(),
]
SESSION = {"holding_phrase": "One moment.", "tool_timeout_s": 5, "tools": [{"name": "f"}]}
actions = st.one_of(
    st.tuples(st.just("say"), st.sampled_from(["hello", "yeah", "stop", "go on", "a", NOISE])),
    st.tuples(st.just("send"), st.sampled_from(EVENTS)),
    st.tuples(st.just("request"), st.sampled_from(REQUESTS)),
    st.tuples(st.just("result"), st.lists(st.sampled_from(REQUESTS), max_size=3)),
    st.tuples(st.just("tick"), st.sampled_from([0.01, 0.1, 0.25, 0.45, 1.1, 3.0])),
    st.tuples(st.just("item"), st.sampled_from(["truncate", "delete", "ack", "add", "clash"])),
    st.tuples(st.just("detect"), st.sampled_from([None, {"type": "server_vad"}])),
    st.tuples(st.sampled_from(["mute", "detach", "break_asr", "break_tts"]), st.booleans()),
)


class Driver:
    def __init__(self, caller, script):
        self.caller, self.script, self.requests = caller, script, []
        (self.call,) = caller.server.app.state.switchboard._calls.values()

    async def perform(self, action, value):
        caller = self.caller
        match action:
            case "say":
                caller.start_saying(value)
                await anyio.sleep(0.3)
            case "send":
                await caller.send(value)
            case "request":
                self.requests.append(tag := f"request {len(self.requests)}")
                response = value | {"metadata": value.get("metadata", {}) | {"tag": tag}}
                await caller.send("response.create", event_id=tag, response=response)
            case "result":
                await caller.send("conversation.item.create", item=tool_result("c"))
                for request in value:
                    await self.perform("request", request)
            case "tick":
                await anyio.sleep(value)
            case "item":
                await self.touch_item(value)
            case "detect":
                await caller.send("session.update", session={"turn_detection": value})
            case "mute":
                caller.muted = value
            case "detach":
                await self.call.submit(SetAttached(not value))
            case "break_asr":
                self.script.asr.error = StageError("down") if value else None
            case "break_tts":
                self.script.voice.error = StageError("down") if value else None

    async def touch_item(self, how):
        caller = self.caller
        if how == "add":
            await caller.send("conversation.item.create", item=user_text("Typed."))
        elif how == "ack":
            await caller.send("playback.ack", played_ms=200)
        elif how == "clash" and (started := caller.seen(STARTED)):
            item = user_text("Mine.", id=started[-1]["item_id"])
            await caller.send("conversation.item.create", item=item)
        elif how != "clash" and (added := caller.seen("conversation.item.added")):
            target = {"item_id": added[-1]["item"]["id"], "content_index": 0, "audio_end_ms": 200}
            await caller.send(f"conversation.item.{how}", **target)

    def assert_each_request_has_one_response_or_one_error(self):
        done = [(e["response"]["metadata"] or {}).get("tag") for e in self.caller.seen(DONE)]
        refused = [event["error"]["event_id"] for event in self.caller.seen("error")]
        assert Counter(filter(None, done + refused)) == Counter(self.requests)

    def assert_each_turn_has_one_transcript_or_one_failure(self):
        ends = self.caller.seen(TRANSCRIBED) + self.caller.seen(NOT_TRANSCRIBED)
        committed = {event["item_id"] for event in self.caller.seen(COMMITTED)}
        assert sorted(event["item_id"] for event in ends) == sorted(committed)

    async def assert_a_failure_reaches_the_client(self, stage):
        caller, count = self.caller, len(self.caller.events)
        broken = {"asr": self.script.asr, "tts": self.script.voice}.get(stage)
        if broken:
            broken.error = StageError("down")
        else:
            self.script.llm.replies = [[StageError("down")]]
        await caller.say("what time is it")
        await anyio.sleep(4)
        assert f"{stage}_failed" in str(caller.events[count:])


@settings(
    max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(actions, min_size=4, max_size=25),
    st.lists(st.sampled_from(REPLIES), max_size=4),
    st.sampled_from([GA, DUPLEX]),
    st.booleans(),
    st.sampled_from(["asr", "llm", "tts"]),
)
@on_virtual_time
async def test_each_request_and_each_failure_is_answered(steps, replies, path, native, stage):
    script = Script(ScriptedLlm([*replies, "Sure."]), native=UnitModel() if native else None)
    async with calling(script, path, **SESSION) as caller:
        driver = Driver(caller, script)
        for step in steps:
            await driver.perform(*step)
        await anyio.sleep(1)
        for mended in ("detach", "break_asr", "break_tts"):
            await driver.perform(mended, False)
        await caller.send("session.update", session={"turn_detection": {"type": "semantic_vad"}})
        # The microphone rests, since most of this test's time would go on its silence.
        script.llm.replies, caller.muted = ["Sure."], True
        await anyio.sleep(120)
        assert_responses_are_well_formed(caller)
        driver.assert_each_request_has_one_response_or_one_error()
        driver.assert_each_turn_has_one_transcript_or_one_failure()

        caller.muted, deltas = False, len(caller.seen(AUDIO))
        await caller.say("what time is it")
        await anyio.sleep(8)
        assert_responses_are_well_formed(caller)
        assert len(caller.seen(AUDIO)) > deltas
        assert caller.seen(DONE)[-1]["response"]["status"] == "completed"
        await driver.assert_a_failure_reaches_the_client("asr" if native else stage)
