import pytest

from antiphon.engine.llm.base import ToolCall
from tests.doubles.caller import (
    AUDIO,
    DONE,
    DUPLEX,
    GA,
    STARTED,
    TRANSCRIBED,
    assert_responses_are_well_formed,
    user_text,
)
from tests.doubles.stages import COUNT, Script, replying, tones
from tests.realtime.sockets import BETA, OLD_DUPLEX, calling, in_order

pytestmark = pytest.mark.anyio

PACED = {"turn_taking": {}}
BOOKING = ToolCall("call_1", "book", '{"seats": 2}')
TOOLS = [{"type": "function", "name": "book", "parameters": {"type": "object"}}]
RESULT = {"type": "function_call_output", "call_id": "call_1", "output": "table 4"}


@pytest.mark.parametrize(
    ("path", "headers", "prefix"),
    [
        (GA, {}, "response.output_text"),
        (GA, BETA, "response.text"),
        (OLD_DUPLEX, {}, "response.output_text"),
    ],
)
async def test_a_text_response_has_no_audio(path, headers, prefix):
    script = Script()
    async with calling(script, path, headers) as caller:
        await caller.reply(modalities=["text"])
    assert "".join(event["delta"] for event in caller.seen(f"{prefix}.delta")) == "Here you are."
    assert caller.seen(f"{prefix}.done")[0]["text"] == "Here you are."
    assert script.voice.streams == 0 and not any("audio" in kind for kind in caller.types())


async def test_a_responses_settings_and_metadata_are_its_own():
    script, metadata = Script(), {"client_event_id": "é\n<7>"}
    async with calling(script, instructions="Session.") as caller:
        first = await caller.reply(instructions="Once.", metadata=metadata, max_output_tokens=9)
        second = await caller.reply()
    assert [(r.instructions, r.max_tokens) for r in script.llm.requests] == [
        ("Once.", 9),
        ("Session.", None),
    ]
    assert caller.seen("response.created")[0]["response"]["metadata"] == metadata
    assert (first["metadata"], second["metadata"]) == (metadata, None)
    usage = first["usage"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["total_tokens"]) == (10, 5, 15)


async def test_null_in_a_response_means_the_sessions_setting():
    script, session = Script(), {"instructions": "Mine.", "tools": TOOLS, "modalities": ["text"]}
    async with calling(script, **session) as caller:
        await caller.reply(instructions=None, tools=None, output_modalities=None, audio=None)
    (request,) = script.llm.requests
    assert request.instructions == "Mine." and request.tools and not caller.seen(AUDIO)


async def test_a_response_outside_the_conversation_reads_its_own_input_and_leaves_no_trace():
    script = replying("Aside.", "Answer.")
    async with calling(script, output_modalities=["text"]) as caller:
        await caller.send("conversation.item.create", item=user_text("A", id="a"))
        await caller.send("conversation.item.create", item=user_text("B"))
        await caller.reply(conversation="none", input=[{"type": "item_reference", "id": "a"}])
        await caller.reply()
    assert script.llm.prompt(0) == [("user", "A")] and "Aside." not in str(script.llm.prompt(1))


async def test_half_a_surrogate_pair_from_a_model_does_not_end_the_call():
    async with calling(replying("Hi \ud83d"), modalities=["text"]) as caller:
        assert (await caller.reply())["output"][0]["content"][0]["text"] == "Hi ?"


async def test_given_text_is_spoken_without_the_llm_and_remembered():
    script = Script()
    async with calling(script) as caller:
        await caller.reply(say="Welcome to Luigi's.")
        assert caller.spoken() == "Welcome to Luigi's." and not script.llm.requests
        await caller.reply()
    assert script.llm.prompt() == [("assistant", "Welcome to Luigi's.")]


@pytest.mark.parametrize(("interruptible", "status"), [(True, "cancelled"), (False, "completed")])
async def test_speech_ends_a_response_unless_it_is_protected(interruptible, status):
    notice = COUNT if interruptible else "This call is being recorded."
    async with calling(**PACED) as caller:
        await caller.send(
            "response.create", response={"say": notice, "interruptible": interruptible}
        )
        await caller.until(AUDIO)
        await caller.append(tones("but wait what time is it", 24_000))
        first = (await caller.until(DONE))["response"]
        await caller.until(TRANSCRIBED)
    assert first["status"] == status
    assert in_order(caller.types(), STARTED, DONE) == interruptible
    if interruptible:
        assert first["status_details"]["reason"] == "turn_detected"
        assert first["output"][0]["status"] == "incomplete"


async def test_a_silent_caller_is_prompted():
    detection = {"type": "server_vad", "idle_timeout_ms": 500}
    async with calling(
        replying("There?"), audio={"input": {"turn_detection": detection}}
    ) as caller:
        await caller.until(DONE)
    assert in_order(caller.types(), "input_audio_buffer.timeout_triggered", "response.created")
    assert caller.spoken() == "There?"


@pytest.mark.parametrize(
    ("path", "idle", "busy"),
    [
        (GA, "response_cancel_not_active", "conversation_already_has_active_response"),
        (DUPLEX, "response_not_active", "response_already_active"),
    ],
)
async def test_creates_and_cancels_sent_without_waiting_apply_in_order(path, idle, busy):
    verbs = ["cancel", "create", "cancel", "cancel", "create", "create", "cancel", "create"]
    async with calling(replying(COUNT), path, **PACED) as caller:
        for index, verb in enumerate(verbs):
            await caller.send(f"response.{verb}", event_id=str(index))
        await caller.until("response.created", 3)
        last = await caller.request("response.cancel", DONE)
    errors = [event["error"] for event in caller.seen("error")]
    assert [(e["event_id"], e["code"]) for e in errors] == [("0", idle), ("3", idle), ("5", busy)]
    assert errors[0]["message"].startswith("Cancellation failed")
    assert caller.statuses() == ["cancelled"] * 3
    assert last["response"]["status_details"]["reason"] == "client_cancelled"
    assert_responses_are_well_formed(caller)


async def test_a_cancel_that_meets_a_barge_in_ends_the_response_once():
    async with calling(replying(COUNT), **PACED) as caller:
        started = await caller.request("response.create", AUDIO)
        await caller.append(tones("stop stop stop stop", 24_000))
        await caller.send("response.cancel", response_id=started["response_id"])
        await caller.caught_up()
    assert caller.statuses() == ["cancelled"]
    assert_responses_are_well_formed(caller)


@pytest.mark.parametrize(
    ("path", "kind"),
    [(GA, "output_audio_buffer.clear"), (DUPLEX, "barge_in"), (DUPLEX, "input.cancel")],
)
async def test_a_client_can_stop_the_output(path, kind):
    async with calling(replying(COUNT), path, **PACED) as caller:
        started = await caller.request("response.create", AUDIO)
        await caller.request(kind, DONE)
        await caller.caught_up()
    assert caller.statuses() == ["cancelled"]
    if path == GA:
        (cleared,) = caller.seen("output_audio_buffer.cleared")
        assert cleared["response_id"] == started["response_id"]


async def test_a_function_call_comes_in_the_order_that_clients_rely_on():
    async with calling(replying([BOOKING]), tools=TOOLS) as caller:
        (call,) = (await caller.reply())["output"]
    assert caller.types()[2:] == [
        *(
            "response.created",
            "rate_limits.updated",
            "response.output_item.added",
            "conversation.item.added",
        ),
        *("response.function_call_arguments.delta", "response.function_call_arguments.done"),
        *("response.output_item.done", "conversation.item.done", DONE),
    ]
    assert caller.seen("conversation.item.added")[0]["item"]["name"] == "book"
    assert (call["call_id"], call["arguments"]) == ("call_1", '{"seats": 2}')


@pytest.mark.parametrize("when", ["before", "during", "after"])
async def test_a_tools_result_survives_a_barge_in_and_is_answered(when):
    script = replying([COUNT, BOOKING], "Noted.")
    async with calling(script, tools=TOOLS) as caller:

        async def report_result(now):
            if now == when:
                await caller.send("conversation.item.create", item=RESULT)

        await caller.reply()
        await report_result("before")
        await caller.append(tones("but wait what time is it", 24_000))
        await caller.until(STARTED)
        await report_result("during")
        await caller.speak("please")
        await caller.until(DONE, 2)
        await report_result("after")
        if when == "after":
            await caller.reply()
        await caller.caught_up()
    messages = script.llm.requests[-1].messages
    (asking,) = [index for index, message in enumerate(messages) if message.calls]
    assert messages[asking].calls == (BOOKING,) and messages[asking + 1].text == "table 4"
    assert [message.role for message in messages].count("tool") == 1 and not caller.seen("error")
    assert len(caller.seen("response.created")) == 2 + (when == "after")


@pytest.mark.parametrize("asks", [False, True])
async def test_in_duplex_a_result_gets_one_reply_asked_for_or_not(asks):
    async with calling(replying([BOOKING], "Booked."), DUPLEX, tools=TOOLS) as caller:
        await caller.reply()
        await caller.send("conversation.item.create", item=RESULT)
        if asks:
            await caller.send("response.create")
        await caller.until(DONE, 2)
        await caller.caught_up()
    assert caller.spoken() == "Booked." and len(caller.seen("response.created")) == 2


async def test_a_side_response_runs_beside_the_spoken_one_and_each_keeps_its_own_events():
    async with calling(replying(COUNT, "Calm."), turn_taking={}) as caller:
        await caller.ask()
        await caller.until(AUDIO)
        side = await caller.reply(conversation="none", modalities=["text"], metadata={"k": "v"})
        await caller.until(AUDIO, len(caller.seen(AUDIO)) + 1)
        spoken = (await caller.request("response.cancel", DONE))["response"]
    assert (side["status"], side["metadata"]) == ("completed", {"k": "v"})
    assert side["output"][0]["content"][0]["text"] == "Calm." and spoken["status"] == "cancelled"
    assert {event["response_id"] for event in caller.seen(AUDIO)} == {spoken["id"]}
    assert {e["response_id"] for e in caller.seen("response.output_text.delta")} == {side["id"]}


async def test_the_sessions_reasoning_effort_reaches_the_model():
    script = Script()
    async with calling(script, reasoning={"effort": "low"}) as caller:
        await caller.reply()
    assert script.llm.requests[0].reasoning_effort == "low"
