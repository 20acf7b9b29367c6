import asyncio

import anyio
import pytest

from antiphon.realtime.http import journal
from tests.doubles.caller import AUDIO, DONE, DUPLEX, GA, Caller, user_text
from tests.doubles.caller import serving as serving_in_process
from tests.doubles.stages import replying
from tests.realtime.sockets import eventually, serving

pytestmark = pytest.mark.anyio

RESUMING = f"{DUPLEX}&resume=1"


def ticket(caller, **changes):
    """What resumes this caller's session after the last event that it has seen."""
    greeting = caller.events[0]
    return {
        "session_id": greeting["session_id"],
        "resume_token": greeting["resume_token"],
        "last_received_server_event_seq": max(e.get("server_event_seq", 0) for e in caller.events),
    } | changes


async def refused_resume(server, fields):
    async with server.connect(RESUMING) as caller:
        await caller.send("session.resume", **fields)
        assert await caller.closed() == 1008
    (event,) = caller.events
    return event["error"]["code"] if event["type"] == "error" else event["reason"]


async def test_a_resume_brings_the_rest_of_the_reply_once_with_history_and_settings():
    script = replying("One two three four.", "Blue.")
    async with serving(script) as server:
        async with server.call(DUPLEX, instructions="Mine.", turn_taking={}) as first:
            await first.ask("My car is blue.")
            await first.until(AUDIO, 2)
            first.cut()
        # As if the last delta had been lost on the way.
        del first.events[first.events.index(first.seen(AUDIO)[-1]) :]
        async with server.connect(RESUMING) as second:
            resumed = await second.request("session.resume", "session.resumed", **ticket(first))
            await second.until(DONE)
            heard, words = first.audio() + second.audio(), first.spoken() + second.spoken()
            await second.reply(modalities=["text"])
    assert len(heard) == 1.2 * 48_000 and words == "One two three four."
    numbers = [e["server_event_seq"] for e in first.events[1:] + second.events[1:]]
    assert numbers == list(range(1, len(numbers) + 1))
    assert resumed["attachment_generation"] == 2 and resumed["session"]["instructions"] == "Mine."
    assert script.llm.prompt() == [("user", "My car is blue."), ("assistant", words)]


async def test_a_token_works_once_and_the_old_socket_is_replaced():
    async with serving() as server, server.call(DUPLEX) as first:
        fields = ticket(first)
        wrong = fields | {"resume_token": "güess"}
        assert await refused_resume(server, wrong) == "invalid_resume_token"
        async with server.connect(RESUMING) as second:
            await second.request("session.resume", "session.resumed", **fields)
            assert await first.closed() == 1000 and first.types()[-1] == "session.replaced"
            assert (await second.reply())["status"] == "completed"
            assert await refused_resume(server, fields) == "invalid_resume_token"
            async with server.connect(RESUMING) as third:
                resumed = await third.request("session.resume", "session.resumed", **ticket(second))
                assert resumed["attachment_generation"] == 3 and server.metric("sessions") == 1


@pytest.mark.parametrize("noticed", [True, False])
async def test_a_drop_that_loses_the_new_token_does_not_lose_the_call(noticed):
    async with serving() as server, server.call(DUPLEX) as first:
        fields = ticket(first)
        first.cut()
        async with server.connect(RESUMING) as second, server.connect(RESUMING) as third:
            await second.request("session.resume", "session.resumed", **fields)
            if noticed:
                second.cut()
                await eventually(lambda: len(server.connections()) == 1)
            await third.request("session.resume", "session.resumed", **fields)
            assert (await third.reply())["status"] == "completed"
            lost = ticket(third, resume_token=second.events[0]["resume_token"])
            assert await refused_resume(server, lost) == "invalid_resume_token"
            assert await refused_resume(server, fields) == "invalid_resume_token"


async def test_a_session_that_nobody_resumes_expires():
    async with serving(resume_grace_s=0.05) as server:
        async with server.call(DUPLEX) as caller:
            caller.cut()
        await eventually(lambda: server.metric("sessions") == 0)
        assert await refused_resume(server, ticket(caller)) == "session_resume_expired"


async def test_a_session_without_the_extensions_cannot_be_resumed():
    async with serving() as server, server.call(GA) as caller:
        fields = {"session_id": caller.events[0]["session"]["id"], "resume_token": ""}
        assert await refused_resume(server, fields) == "session_resume_expired"


@pytest.mark.parametrize("lost_by", ["size", "age", "acknowledgement"])
async def test_the_journal_is_bounded_and_a_gap_is_reported(lost_by, monkeypatch):
    if lost_by != "acknowledgement":
        limit = {"size": ("MAX_BYTES", 20_000), "age": ("REPLAY_S", 0)}[lost_by]
        monkeypatch.setattr(journal, *limit)
    async with serving() as server, server.call(DUPLEX) as caller:
        fields = ticket(caller)
        for _ in range(4):
            item = user_text("x" * 3000)
            done = await caller.request(
                "conversation.item.create", "conversation.item.done", item=item
            )
            await anyio.sleep(0.02)
        if lost_by == "acknowledgement":
            await caller.send("session.event_ack", server_event_seq=done["server_event_seq"])
            await caller.caught_up()
        assert await refused_resume(server, fields) == "journal_gap"


async def test_acknowledging_an_event_that_is_still_queued_is_an_error_and_loses_nothing(
    monkeypatch,
):
    can_read, take_frame = asyncio.Event(), Caller.take_frame
    can_read.set()

    async def take_when_able(caller, message):
        await can_read.wait()
        await take_frame(caller, message)

    monkeypatch.setattr(Caller, "take_frame", take_when_able)
    # On the ASGI interface, a caller can hold up the server's write for as long as it likes.
    async with serving_in_process() as server, server.call(DUPLEX, microphone=False) as caller:
        sent_seq = caller.events[-1]["server_event_seq"]
        can_read.clear()
        await caller.send("session.heartbeat")
        await anyio.wait_all_tasks_blocked()
        await caller.send("session.heartbeat")
        await caller.send("session.event_ack", server_event_seq=sent_seq + 2)
        await anyio.wait_all_tasks_blocked()
        can_read.set()
        error = (await caller.until("error", within_s=20))["error"]
    assert error["code"] == "invalid_event_ack" and len(caller.seen("session.heartbeat_ack")) == 2


async def test_a_full_server_prefers_a_new_caller_to_one_who_has_dropped():
    async with serving(max_sessions=1) as server:
        async with server.call(DUPLEX) as dropped:
            dropped.cut()
        await eventually(lambda: not server.connections())
        async with server.call():
            assert await refused_resume(server, ticket(dropped)) == "session_resume_expired"
