"""Events about the call itself, and events that make no sense."""

import pytest

from tests.doubles.caller import AUDIO, COMMITTED, DONE, DUPLEX, GA
from tests.doubles.stages import COUNT, Script, replying
from tests.realtime.sockets import OLD_DUPLEX, calling, eventually, in_order

pytestmark = pytest.mark.anyio


async def test_close_ends_the_response_and_then_the_session():
    async with calling(replying(COUNT), DUPLEX, turn_taking={}) as caller:
        await caller.request("response.create", AUDIO)
        await caller.request("session.heartbeat", "session.heartbeat_ack")
        await caller.send("session.close", reason="done")
        assert await caller.closed() == 1000
        assert caller.server.metric("sessions") == 0
    assert caller.statuses() == ["cancelled"] and caller.types()[-1] == "session.closed"


@pytest.mark.parametrize("path", [GA, DUPLEX])
async def test_hanging_up_frees_the_slot_without_waiting_for_a_resume(path):
    async with calling(None, path) as caller:
        await caller.socket.close()
        await eventually(lambda: caller.server.metric("sessions") == 0)


async def test_typed_text_is_answered_and_a_signal_is_echoed():
    script = Script()
    async with calling(script, DUPLEX) as caller:
        signal = await caller.request("turn.signal", "turn.event", event="user_waved")
        await caller.request("input.text.append", DONE, text="Hello?")
    assert (signal["event"], signal["turn_state"]) == ("user_waved", "idle")
    assert script.llm.prompt() == [("user", "Hello?")]


async def test_a_duplex_commit_says_whether_it_wants_a_response():
    async with calling(None, OLD_DUPLEX, turn_detection=None) as caller:
        await caller.speak("hello")
        await caller.send("input_audio_buffer.commit", final=True, response_create=False)
        await caller.speak("what time is it")
        await caller.request("input_audio_buffer.commit", DONE, response_create=True)
        empty = await caller.refusal("input_audio_buffer.commit")
    assert in_order(caller.types(), COMMITTED, "response.listen", COMMITTED, "response.created")
    assert len(caller.seen("response.created")) == 1 and empty["code"] == "input_audio_buffer_empty"


async def test_cleared_audio_is_never_heard():
    script = Script()
    async with calling(script, turn_detection=None) as caller:
        await caller.speak("alpha")
        await caller.request("input_audio_buffer.clear", "input_audio_buffer.cleared")
        await caller.speak("bravo")
        await caller.send("input_audio_buffer.commit")
        await caller.reply()
    assert script.llm.prompt() == [("user", "bravo")]


async def test_a_resume_in_the_middle_of_a_call_is_an_error():
    async with calling(None, DUPLEX) as caller:
        error = await caller.refusal("session.resume", session_id="a", resume_token="b")
    assert error["code"] == "invalid_session_resume"


async def test_a_bad_event_gets_an_error_and_the_call_goes_on():
    append = '{"type": "input_audio_buffer.append", '
    frames = [
        ("", "invalid_json"),
        ("{", "invalid_json"),
        (b"\x00\xff", "invalid_json"),
        ('{"type": "\\ud800"}', "invalid_json"),
        ("[]", "bad_event"),
        ('{"type": 7}', "bad_event"),
        ('{"type": "nonsense"}', "unknown_event"),
        (
            '{"type": "conversation.item.create", "item": {"type": "function_call_output"}}',
            "invalid_tool_call_id",
        ),
        ('{"type": "session.heartbeat"}', "unknown_event"),
        (append + '"audio": "%%%"}', "bad_audio"),
        (append + '"audio": "é"}', "bad_audio"),
        (append + '"audio": "", "video_frames": ["AAAA"]}', "unsupported_video"),
        (append + '"video_frames": ["AAAA"]}', "unsupported_video"),
        (append + '"audio": "", "format": "mp3"}', "unsupported_audio_format"),
        (append + '"audio": "", "sample_rate_hz": 7}', "unsupported_audio_format"),
        (
            '{"type": "session.update", "session": {"tools": [{"name": "f", "parameters": '
            '{"maximum": 1e999}}]}}',
            "bad_event",
        ),
    ]
    async with calling() as caller:
        for frame, _ in frames:
            caller.send_frame(frame)
        assert (await caller.reply())["status"] == "completed"
    assert [event["error"]["code"] for event in caller.seen("error")] == [c for _, c in frames]
