"""Two programs steer one telephone call while the caller talks, in whatever order."""

from collections import Counter

import anyio
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from antiphon.engine.llm.base import ToolCall
from tests.doubles.caller import (
    CALLED,
    DONE,
    assert_responses_are_well_formed,
    serving,
    side_response,
    tool_result,
    user_text,
)
from tests.doubles.stages import COUNT, NOISE, Script, ScriptedLlm
from tests.doubles.virtual_time import on_virtual_time
from tests.realtime.phone.carrier import AGENTS, INCOMING, dialling

REPLIES = ["Sure.", COUNT, [ToolCall("c", "f", "{}")], ["Let me see.", ToolCall("d", "f", "{}")]]
ACTIONS = ["update", "respond", "aside", "add", "delete", "result", "cancel", "clear"]
steps = st.one_of(
    st.tuples(st.sampled_from(["first", "second", "both"]), st.sampled_from(ACTIONS)),
    st.tuples(st.just("both"), st.sampled_from(ACTIONS)),
    st.tuples(st.just("caller"), st.sampled_from(["hello", "yeah", "stop", NOISE])),
    st.tuples(st.just("wait"), st.sampled_from([0.01, 0.1, 0.45, 1.1])),
)


class Steerer:
    """One of the two clients. Each changes a setting of its own, so neither may undo the other."""

    def __init__(self, socket, setting):
        self.socket, self.setting = socket, setting
        self.value, self.requests = None, []

    async def perform(self, action):
        send, tag = self.socket.send, f"{self.setting} {len(self.requests)} {self.socket.now()}"
        match action:
            case "update":
                self.value = tag
                await send("session.update", session={self.setting: tag})
            case "respond" | "aside":
                self.requests.append(tag)
                response = (
                    side_response(tag=tag) if action == "aside" else {"metadata": {"tag": tag}}
                )
                await send("response.create", event_id=tag, response=response)
            case "add":
                await send("conversation.item.create", item=user_text("Typed."))
            case "delete" if self.items():
                await send("conversation.item.delete", item_id=self.items()[-1])
            case "result" if called := self.socket.seen(CALLED):
                await send("conversation.item.create", item=tool_result(called[-1]["call_id"]))
            case "cancel":
                await send("response.cancel")
            case "clear":
                await send("output_audio_buffer.clear")

    def items(self):
        """The conversation, as this client's events describe it."""
        deleted = {event["item_id"] for event in self.socket.seen("conversation.item.deleted")}
        added = [event["item"]["id"] for event in self.socket.seen("conversation.item.added")]
        return [item_id for item_id in added if item_id not in deleted]

    def responses(self):
        return [(e["response"]["id"], e["response"]["status"]) for e in self.socket.seen(DONE)]

    def assert_each_request_has_one_response_or_one_error(self):
        done = [(e["response"]["metadata"] or {}).get("tag") for e in self.socket.seen(DONE)]
        refused = [event["error"]["event_id"] for event in self.socket.seen("error")]
        own = [tag for tag in done if tag in self.requests]
        assert Counter(filter(None, own + refused)) == Counter(self.requests)


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(steps, min_size=4, max_size=14), st.lists(st.sampled_from(REPLIES), max_size=3))
@example([("both", "update"), ("both", "respond"), ("wait", 1.1), ("both", "result")], REPLIES[2:])
@example([("first", "add"), ("wait", 0.1), ("second", "delete")], [])
@on_virtual_time
async def test_each_client_is_answered_and_both_see_the_same_call(steps, replies):
    script = Script(ScriptedLlm([*replies, "Sure."]))
    async with (
        serving(script, phone_greeting="") as server,
        server.connect(AGENTS) as agent,
        dialling(server, microphone=False) as phone,
    ):
        call_id = (await agent.until(INCOMING))["call_id"]
        async with (
            server.connect(f"/v1/realtime?call_id={call_id}") as one,
            server.connect(f"/v1/realtime?duplex=1&call_id={call_id}") as other,
        ):
            first, second = Steerer(one, "instructions"), Steerer(other, "holding_phrase")
            clients = {"first": [first], "second": [second], "both": [first, second]}
            session = {"tools": [{"name": "f"}], "turn_taking": {"echo_cancellation": False}}
            await one.request("session.update", "session.updated", session=session)
            phone.start_microphone(0.1)
            for who, what in steps:
                if who == "wait":
                    await anyio.sleep(what)
                elif who == "caller":
                    await phone.say(what)
                else:
                    for client in clients[who]:
                        await client.perform(what)
            await anyio.sleep(1)
            script.llm.replies, phone.muted = ["Sure."], True
            await anyio.sleep(90)

            updated = await other.request("session.update", "session.updated", session={})
            for client in (first, second):
                assert client.value in (None, updated["session"].get(client.setting))
                assert_responses_are_well_formed(client.socket)
                client.assert_each_request_has_one_response_or_one_error()
            assert first.responses() == second.responses()
            assert first.items() == second.items()

            frames, phone.muted = len(phone.frames()), False
            await phone.say("what time is it")
            await anyio.sleep(4)
            assert len(phone.frames()) > frames and one.statuses()[-1] == "completed"
            assert first.value is None or first.value in script.llm.requests[-1].instructions
