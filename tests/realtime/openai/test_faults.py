"""Clients and stages that misbehave, beside callers who must not notice."""

import asyncio
import gc
import math
import random
import socket
from contextlib import AsyncExitStack

import anyio
import psutil
import pytest

from antiphon.engine.session.handle import Session
from antiphon.engine.session.hearing.listener import Listener
from antiphon.engine.session.history import conversation
from antiphon.realtime.http import uvicorn_protocol
from antiphon.realtime.openai.inbound import Inbound
from tests.doubles.caller import AUDIO, COMMITTED, DONE, DUPLEX, GA, TRANSCRIBED, pcm, user_text
from tests.doubles.stages import COUNT, LevelVoice, LoudnessVad, Script, ToneAsr, replying
from tests.realtime.sockets import UNPACED, calling, eventually, serving, turn

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("path", [GA, DUPLEX])
async def test_a_client_that_stops_reading_loses_its_slot_and_its_socket(path, monkeypatch):
    monkeypatch.setattr(uvicorn_protocol, "LINGER_S", 0.1)
    script, bulky = Script(voice=LevelVoice(word_s=0)), {"type": "pcm_f32le", "rate": 192_000}
    async with serving(script, write_timeout_s=0.3, resume_grace_s=0) as server:
        narrow = socket.socket()
        narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        narrow.connect(("127.0.0.1", server.port))
        async with (
            server.connect(path, sock=narrow, strict=False) as deaf,
            server.call() as healthy,
        ):
            await deaf.update(turn_taking=UNPACED, audio={"output": {"format": bulky}})
            deaf.socket.transport.pause_reading()
            deaf.reading = False
            deaf.start_microphone()
            await deaf.send("response.create", response={"say": f"{COUNT} " * 10})
            assert (await healthy.reply())["status"] == "completed"
            await eventually(lambda: server.metric("sessions") == 1)
            await eventually(lambda: len(server.connections()) == 1)
            assert server.metric("errors_total", stage="write") == 1
            assert (await healthy.reply())["status"] == "completed"


async def test_a_burst_of_requests_waits_for_its_answers_to_be_read():
    async with calling() as caller:
        await caller.send("conversation.item.create", item=user_text("a" * 65_000, id="a"))
        caller.socket.transport.pause_reading()
        for _ in range(200):
            await caller.send("conversation.item.retrieve", item_id="a")
        await anyio.sleep(0.5)
        caller.socket.transport.resume_reading()
        await eventually(lambda: caller.close_code or len(caller.events) == 204)
        assert caller.close_code is None


def break_stage(script, fault):
    match fault:
        case "llm hangs":
            script.llm.replies = [[math.inf]]
        case "llm hangs later":
            script.llm.replies = [["Well, then.", math.inf]]
        case "llm raises":
            script.llm.replies = [["Well", RuntimeError("internal detail")]]
        case "tts hangs":
            script.voice.hang_after = 0
        case "tts hangs later":
            script.voice.hang_after = 1


@pytest.mark.parametrize(
    "fault", ["llm hangs", "llm hangs later", "llm raises", "tts hangs", "tts hangs later"]
)
async def test_a_broken_stage_fails_its_response_and_the_next_one_works(fault, expect_errors):
    script, stage = Script(), fault.split()[0]
    break_stage(script, fault)
    async with serving(script, stage_timeout_s=0.4) as server, server.call() as caller:
        failed = await caller.reply()
        script.llm.replies, script.voice.hang_after = ["Better."], math.inf
        assert (await caller.reply())["status"] == "completed"
    assert failed["status"] == "failed" and "internal detail" not in str(caller.events)
    assert failed["status_details"]["error"]["code"] == f"{stage}_failed"
    assert server.metric("errors_total", stage=stage) == 1


@pytest.mark.parametrize("fault", [{"delay_s": math.inf}, {"error": RuntimeError()}])
async def test_a_broken_recognizer_fails_its_turn_and_the_next_one_works(fault, expect_errors):
    script = Script(asr=ToneAsr(**fault))
    async with (
        serving(script, stage_timeout_s=0.4) as server,
        server.call(turn_detection=None) as caller,
    ):
        await caller.speak("hello")
        await caller.request(
            "input_audio_buffer.commit", TRANSCRIBED.replace("completed", "failed")
        )
        script.asr.delay_s, script.asr.error = 0, None
        await caller.speak("what time is it")
        await caller.send("input_audio_buffer.commit")
        assert (await caller.reply())["status"] == "completed"
    assert caller.transcripts() == ["what time is it"] and server.metric(
        "errors_total", stage="asr"
    )


@pytest.mark.parametrize("fault", [{"delay_s": math.inf}, {"error": RuntimeError()}])
async def test_a_broken_recognizer_is_reported_under_default_turn_detection(fault, expect_errors):
    script = Script(asr=ToneAsr(**fault))
    async with serving(script, stage_timeout_s=0.4) as server, server.call() as caller:
        await caller.speak("hello")
        failed = await caller.until(TRANSCRIBED.replace("completed", "failed"))
        script.asr.delay_s, script.asr.error = 0, None
        await caller.speak("what time is it")
        await eventually(lambda: "Here you are." in caller.spoken())
    assert failed["error"]["code"] == "asr_failed" and caller.transcripts() == ["what time is it"]


def raising(*_):
    raise RuntimeError("a bug")


@pytest.mark.parametrize(
    "broken",
    [(LoudnessVad, "open"), (LoudnessVad, "score"), (Listener, "hear"), (Inbound, "handle")],
)
async def test_a_bug_ends_only_its_own_call_and_says_so(broken, monkeypatch, expect_errors):
    async with serving(max_sessions=2) as server, server.call() as bystander:
        with monkeypatch.context() as patch:
            patch.setattr(*broken, raising)
            async with server.connect() as caller:
                await caller.speak("hello")
                assert await caller.closed() == 1011
        assert [event["error"]["code"] for event in caller.seen("error")] == ["internal_error"]
        async with server.call() as next_caller:
            await next_caller.reply()
        await bystander.reply()


async def test_a_call_that_ends_in_the_middle_of_a_long_append_ends_cleanly():
    async with serving(drain_s=0) as server, server.call(DUPLEX, type="transcription") as caller:
        await caller.append(pcm(turn("hello", 16_000)) * 60)
        await caller.until(COMMITTED)
        await server.app.state.switchboard.drain()
        assert await caller.closed() == 1001
    assert not caller.seen("error")


async def test_an_endless_conversation_loses_its_oldest_items_and_keeps_its_instructions():
    script, count = Script(), conversation.MOST_CHARACTERS // 50_000 + 5
    async with calling(script, instructions="Stay.", modalities=["text"]) as caller:
        for index in range(count):
            await caller.send(
                "conversation.item.create", item=user_text(f"<{index}>" + "a" * 50_000)
            )
        assert (await caller.reply())["status"] == "completed"
    prompt = str(script.llm.prompt())
    assert "<0>" not in prompt and f"<{count - 1}>" in prompt
    assert script.llm.requests[-1].instructions == "Stay."


async def test_connections_dropped_at_any_stage_leave_nothing_behind():
    dice = random.Random(0)

    async def drop_somewhere(server):
        async with server.connect(dice.choice([GA, DUPLEX])) as caller:
            steps = [
                lambda: caller.send("session.update", session={}),
                lambda: caller.until("session.updated"),
                lambda: caller.speak("tell me a story"),
                lambda: caller.until(COMMITTED),
                lambda: caller.until(AUDIO),
            ]
            for step in steps[: dice.randrange(len(steps) + 1)]:
                await step()
            await anyio.sleep(dice.random() / 100)
            if dice.random() < 0.7:
                caller.cut()

    def in_use():
        return len(asyncio.all_tasks()), len(psutil.Process().net_connections())

    def sessions():
        gc.collect()
        return sum(type(each) is Session for each in gc.get_objects())

    async with serving(replying(COUNT), max_sessions=16, resume_grace_s=0) as server:
        await server.http("GET", "/health")
        await eventually(lambda: not server.connections())
        (tasks, sockets), earlier_sessions = in_use(), sessions()
        for _ in range(5):
            async with anyio.create_task_group() as callers:
                for _ in range(8):
                    callers.start_soon(drop_somewhere, server)
        await eventually(lambda: in_use()[0] <= tasks and in_use()[1] <= sockets)
        assert sessions() <= earlier_sessions and server.metric("sessions_started_total") > 25
        async with AsyncExitStack() as calls:
            for _ in range(16):
                await calls.enter_async_context(server.call())


async def test_nothing_of_a_caller_who_left_reaches_the_next():
    script = Script(asr=ToneAsr(delay_s=0.3))
    async with serving(script, max_sessions=1) as server:
        async with server.call(DUPLEX, instructions="alpha", session_id="line") as first:
            await first.speak("alpha")
            await eventually(lambda: script.asr.heard)
        await eventually(lambda: not server.connections())
        async with server.call(DUPLEX, session_id="line") as second:
            await second.speak("bravo")
            await second.until(DONE)
    assert second.transcripts() == ["bravo"] and "alpha" not in str(second.events)
    assert "alpha" not in str(script.llm.requests[-1])


async def test_interleaved_callers_in_small_frames_each_get_their_own_turn():
    script, words = Script(), ["alpha", "bravo", "charlie", "delta"]
    async with serving(script, max_sessions=4) as server, AsyncExitStack() as calls:
        callers = [await calls.enter_async_context(server.call()) for _ in words]
        clips = [turn(word, 24_000).reshape(-1, 240) for word in words]
        for frames in zip(*clips, strict=True):
            for caller, frame in zip(callers, frames, strict=True):
                await caller.append(frame)
        for caller in callers:
            await caller.until(DONE)
    assert [caller.transcripts() for caller in callers] == [[word] for word in words]
    prompts = {tuple(script.llm.prompt(index)) for index in range(len(script.llm.requests))}
    assert prompts == {(("user", word),) for word in words}
    assert server.metric("input_lag_seconds_count") >= 4 * 150
