"""The Live session, its context and its delegations, on virtual time."""

import anyio
import pytest

from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import ToolCall
from tests.doubles.caller import serving, user_text
from tests.doubles.stages import COUNT, replying
from tests.doubles.virtual_time import on_virtual_time
from tests.realtime.live.caller import (
    CLOCK,
    DELEGATED,
    HEARD,
    LIVE,
    RESPONSES,
    SAID,
    LiveCaller,
    calling,
)


def result(call_id, output):
    return {"type": "function_call_output", "call_id": call_id, "output": output}


@on_virtual_time
async def test_a_session_starts_from_its_settings_and_history_and_closes_with_its_usage():
    script = replying("Blue.")
    noted = {"role": "assistant", "content": [{"type": "output_text", "text": "Noted."}]}
    history = [user_text("My car is blue."), noted]
    session = {"instructions": "Be brief.", "input": history, "store": True, "audio": None}
    async with calling(script, **session) as caller:
        await caller.say("hello")
        await anyio.sleep(11 - caller.now())
        closed = await caller.request("session.close", "session.closed")
    assert script.llm.requests[-1].instructions == "Be brief."
    assert [text for _, text in script.llm.prompt()] == ["My car is blue.", "Noted.", "hello"]
    assert caller.seen("session.usage.updated")[0]["usage"]["seconds"] == pytest.approx(10, abs=0.1)
    assert closed["reason"] == "close_requested" and closed["usage"]["seconds"] > 10.9
    assert caller.close_code == 1000 and caller.server.metric("sessions_started_total") == 1


@on_virtual_time
async def test_only_two_sockets_for_each_slot_may_wait_long_to_start():
    async with serving(max_sessions=1) as server:
        for _ in range(2):  # A place is free again once its socket has started or gone.
            async with server.connect(LIVE, kind=LiveCaller) as first, server.connect(LIVE):
                await anyio.sleep(1)
                async with server.connect(LIVE, kind=LiveCaller) as third:
                    await anyio.sleep(11)
                assert third.seen("error")[0]["error"]["code"] == "config_timeout"
                await first.request("session.start", "session.started", session={"model": "m"})


@on_virtual_time
async def test_instructions_greet_at_first_and_then_only_persist_and_thinking_is_silent():
    script = replying("Welcome.", "Yes.")
    async with calling(script, instructions="Base.") as caller:
        await caller.add_context("instructions", "Greet the caller.")
        await anyio.sleep(3)
        await caller.add_context("instructions", "Speak French.")
        await caller.add_context("thinking", "The shop is closed.")
        await anyio.sleep(3)
        assert caller.text() == "Welcome."
        await caller.say("hello")
        await anyio.sleep(3)
    assert script.llm.requests[-1].instructions == "Base.\n\nGreet the caller.\n\nSpeak French."
    assert ("system", "The shop is closed.") in script.llm.prompt()


@on_virtual_time
async def test_commentary_waits_for_the_reply_in_progress_and_a_burst_is_spoken_once():
    script = replying(COUNT, "Both.")
    async with calling(script) as caller:
        await caller.say("count")
        await caller.until(SAID)
        await caller.add_context("commentary", "First news.")
        await caller.add_context("commentary", "Second news.")
        await anyio.sleep(12)
    assert caller.text() == f"{COUNT} Both." and not caller.seen("error")
    assert "First news." in str(script.llm.prompt()) and "Second news." in str(script.llm.prompt())


@on_virtual_time
async def test_a_responses_delegation_runs_a_tool_and_speaks_its_result():
    script = replying([ToolCall("c1", "clock", "{}")], "It is noon.")
    responses = RESPONSES["responses"] | {"instructions": "Use the clock."}
    delegation = {"type": "responses", "responses": responses}
    async with calling(script, instructions="Be kind.", delegation=delegation) as caller:
        await caller.say("what time is it")
        await caller.until("response.event", 3)
        early = await caller.refusal("response.create", event_id="early")
        await caller.send("response.item.create", item=result("c1", "12:00"))
        await caller.send("response.create")
        await anyio.sleep(3)
    assert (early["code"], early["client_event_id"]) == ("function_call_outputs_required", "early")
    stream = ["response.created", "response.output_item.done", "response.completed"]
    assert [event["type"] for event in caller.wrapped()] == stream * 2
    call = {"type": "function_call", "status": "completed", "call_id": "c1", "name": "clock"}
    assert call.items() <= caller.wrapped()[1]["item"].items()
    (created,) = caller.seen(DELEGATED)
    ids = {event["delegation_id"] for event in caller.seen("response.event")}
    assert ids == {created["delegation"]["id"]}
    assert caller.text() == "It is noon." and script.llm.prompt()[-1] == ("tool", "12:00")
    assert script.llm.requests[-1].instructions == "Be kind.\n\nUse the clock."


@on_virtual_time
async def test_a_client_delegation_follows_the_transcript_and_outlives_an_interruption():
    script = replying([ToolCall("c1", "ask_application", "{}")], "Hello.", "It is booked.")
    async with calling(script) as caller:
        await caller.say("book a table please")
        delegation = (await caller.until(DELEGATED))["delegation"]
        await caller.say("hello")
        await anyio.sleep(3)
        await caller.add_context("commentary", "Table 4 is booked.", delegation["id"])
        await anyio.sleep(3)
    assert delegation["target"] == "client" and not caller.wrapped()
    assert caller.types().index(HEARD) < caller.types().index(DELEGATED)
    assert [tool.name for tool in script.llm.requests[0].tools] == ["ask_application"]
    assert script.llm.prompt()[-1] == ("tool", "Table 4 is booked.")
    assert caller.text() == "Hello. One moment. It is booked."


@on_virtual_time
async def test_an_update_changes_the_tools_and_nothing_that_is_fixed():
    script = replying("Hello.")
    async with calling(script, delegation=RESPONSES) as caller:
        tools = {"type": "responses", "responses": {"tools": [CLOCK | {"name": "watch"}]}}
        updated = await caller.request(
            "session.update", "session.updated", session={"delegation": tools}, event_id="u"
        )
        for fixed in ({"instructions": "New."}, {"delegation": {"type": "client"}}):
            error = await caller.refusal("session.update", session=fixed)
            assert error["code"] == "immutable_field_update"
        await caller.say("hello")
        await caller.until(SAID)
    assert updated["client_event_id"] == "u"
    assert updated["session"]["delegation"]["responses"]["model"] == "thinker"
    assert [tool.name for tool in script.llm.requests[-1].tools] == ["watch"]


@pytest.mark.parametrize(
    ("session", "param"),
    [
        ({"delegation": {"type": "decisions"}}, "session.delegation.type"),
        ({"triggers": [{}]}, "session.triggers"),
        ({"audio": {"format": {"rate": 44_100}}}, "session.audio.format.rate"),
        (
            {"delegation": {"type": "responses", "responses": {"tools": [{"type": "web_search"}]}}},
            "session.delegation.responses.tools.0.type",
        ),
    ],
)
@on_virtual_time
async def test_a_start_that_asks_for_what_is_not_served_names_it(session, param):
    async with serving() as server, server.connect(LIVE, kind=LiveCaller) as caller:
        assert (await caller.refusal("session.start", session=session))["param"] == param
    assert caller.close_code == 1008 and server.metric("sessions_started_total") == 0


@on_virtual_time
async def test_events_that_are_not_served_and_stage_failures_get_errors_and_the_call_goes_on():
    script = replying([StageError("it is down")])
    async with calling(script) as caller:
        for kind in ("session.output_audio.fixture.play", "response.create"):
            assert (await caller.refusal(kind))["code"] == "unsupported_event"
        await caller.say("hello")
        assert (await caller.until("error", 3))["error"]["code"] == "llm_failed"
        await anyio.sleep(8)
        script.llm.replies = ["Back."]
        await caller.say("hello")
        await anyio.sleep(3)
    assert caller.text().endswith("Back.")


@on_virtual_time
async def test_a_client_may_wait_before_it_starts_and_is_admitted_and_drained_like_any_other():
    async with (
        serving(max_sessions=1) as server,
        server.connect(LIVE, kind=LiveCaller) as first,
        server.connect(LIVE, kind=LiveCaller) as second,
    ):
        await anyio.sleep(60)
        await first.request("session.start", "session.started", session={})
        assert (await second.refusal("session.start", session={}))["code"] == "resource_exhausted"
        await server.app.state.switchboard.drain()
    assert second.close_code == 1013 and first.close_code == 1001
    assert first.types()[-3:] == ["info", "error", "session.closed"]


ASK = ToolCall("c1", "ask_application", "{}")


def responses(**fields):
    return {"type": "responses", "responses": RESPONSES["responses"] | fields}


@on_virtual_time
async def test_a_session_with_no_application_behind_it_gets_the_models_own_answers():
    script = replying([ASK], "Coming up.", "Sure.")
    async with calling(script) as caller:
        await caller.say("coffee with milk please")
        await anyio.sleep(9)
        assert script.llm.prompt() == [("user", "coffee with milk please")]
        await caller.say("book a table please")
        await anyio.sleep(3)
        assert caller.text() == "One moment. Coming up. Sure." and not script.llm.requests[-1].tools
        await caller.add_context(
            "commentary", "Late.", caller.seen(DELEGATED)[0]["delegation"]["id"]
        )
        await anyio.sleep(3)
    assert script.llm.requests[-1].tools and not caller.seen("error")


@pytest.mark.parametrize(("notes", "quiet_s"), [(0, 100), (3, 100)])
@on_virtual_time
async def test_a_slow_delegation_is_acknowledged_and_does_not_fail_while_it_goes_on(notes, quiet_s):
    script = replying([ASK], "It is booked.")
    delegation = {"type": "client", "acknowledgement_delay_ms": 2000}
    async with calling(script, microphone=False, delegation=delegation) as caller:
        await caller.add_context("commentary", "Book it.")
        created = await caller.until(DELEGATED)
        assert (await caller.until(SAID))["at"] - created["at"] == pytest.approx(2, abs=0.2)
        for kind in ["thinking"] * notes + ["commentary"]:
            await anyio.sleep(quiet_s)
            await caller.add_context(kind, "Table 4.", created["delegation"]["id"])
        await anyio.sleep(3)
    assert caller.text() == "One moment. It is booked." and len(script.llm.requests) == 2


@pytest.mark.parametrize(
    ("choice", "tools", "forced"),
    [
        ("required", ["clock", "door"], True),
        ("none", [], False),
        ({"type": "function", "name": "door"}, ["door"], True),
        ({"type": "allowed_tools", "mode": "auto", "tools": [CLOCK]}, ["clock"], False),
        ({"type": "allowed_tools", "mode": "required", "tools": [CLOCK]}, ["clock"], True),
    ],
)
@on_virtual_time
async def test_the_back_ends_settings_bind_a_delegation_and_not_the_talk(choice, tools, forced):
    script = replying("Hello.")
    wanted = {"tools": [CLOCK, CLOCK | {"name": "door"}], "tool_choice": choice}
    async with calling(script, delegation=responses(max_output_tokens=16, **wanted)) as caller:
        await caller.add_context("instructions", "Greet the caller.")
        await anyio.sleep(2)
        await caller.request("response.create", DELEGATED)
        await anyio.sleep(1)
    talk, delegated = script.llm.requests
    assert (talk.must_call, talk.max_tokens, delegated.must_call) == (False, None, forced)
    assert [tool.name for tool in talk.allowed_tools] == tools


@on_virtual_time
async def test_a_request_with_no_result_before_it_starts_a_delegation_that_names_it():
    script = replying([ToolCall("c1", "clock", "{}")], "Noon.", "Again.")
    async with calling(script, delegation=RESPONSES) as caller:
        await caller.send("response.item.create", item={"role": "developer", "content": "Go."})
        await caller.request("response.create", DELEGATED, event_id="first")
        await caller.until("response.event", 3)
        parts = [{"type": "input_text", "text": "12:00"}, {"type": "input_image"}]
        await caller.send("response.item.create", item=result("c1", parts))
        await caller.send("response.create", event_id="go on")
        await anyio.sleep(2)
        await caller.request("response.create", DELEGATED, event_id="second")
        await anyio.sleep(2)
    assert [event["client_event_id"] for event in caller.seen(DELEGATED)] == ["first", "second"]
    assert script.llm.prompt(1) == [("system", "Go."), ("assistant", ""), ("tool", "12:00")]
    assert caller.wrapped()[-1]["type"] == "response.completed" and not caller.seen("error")


@on_virtual_time
async def test_history_may_lack_its_types_and_ignored_fields_are_logged_once(caplog):
    script = replying("Yes.")
    history = [
        {"role": "user", "content": [{"text": "A."}]},
        {"role": "assistant", "content": "B."},
    ]
    delegation = responses(service_tier="auto")
    async with calling(script, input=history, store=False, delegation=delegation) as caller:
        await caller.request(
            "session.update", "session.updated", session={"delegation": delegation}
        )
        await caller.say("hello")
        await caller.until(SAID)
    assert [text for _, text in script.llm.prompt()] == ["A.", "B.", "hello"]
    assert caplog.text.count("service_tier") == caplog.text.count("'store'") == 1
