import base64
import io
import json

import anyio
import numpy as np
import pytest
import soundfile
from websockets.frames import Frame, Opcode

from antiphon.realtime.calls.agent import MAX_TEXT
from antiphon.realtime.http import uvicorn_protocol
from tests.doubles.caller import DONE, DUPLEX, GA, TRANSCRIBED, pcm, user_text
from tests.doubles.stages import Script, ToneAsr, replying
from tests.realtime.sockets import calling, data_url, eventually, serving, turn

pytestmark = pytest.mark.anyio


async def test_a_call_beyond_the_maximum_is_refused_and_a_freed_slot_is_usable():
    async with serving(max_sessions=2) as server, server.call(DUPLEX) as staying:
        async with server.call(), server.connect() as extra:
            assert await extra.closed() == 1013
        await eventually(lambda: server.metric("sessions") == 1)
        async with server.call() as next_caller:
            await next_caller.reply()
        await staying.reply()
    (error,) = [event["error"] for event in extra.events]
    assert (error["type"], error["code"]) == ("rate_limit_error", "resource_exhausted")
    assert server.metric("refusals_total", reason="full") == 1


async def test_an_event_over_the_limit_gets_an_error_and_a_far_larger_one_a_close():
    async with serving(max_event_mb=0.1) as server, server.call() as caller:
        caller.send_frame(json.dumps({"type": "x", "pad": "é" * 60_000}, ensure_ascii=False))
        assert (await caller.until("error"))["error"]["code"] == "event_too_large"
        await caller.caught_up()
        await caller.append(bytes(300_000))
        assert await caller.closed() in (1009, 1006)
        await eventually(lambda: server.metric("sessions") == 0)


async def test_fifteen_mebibytes_of_audio_fit_in_one_event():
    speech = turn("hello", 192_000).tobytes()
    async with calling(
        None, DUPLEX, input_audio_format="pcm_f32le", sample_rate_hz=192_000
    ) as call:
        await call.append(speech.rjust(15 * 2**20, b"\0"))
        assert (await call.until(TRANSCRIBED))["transcript"] == "hello"


async def test_deep_and_wide_events_are_refused():
    def with_schema(text):
        tool = '{"name": "f", "parameters": {"a": ' + text + "}}"
        return '{"type": "session.update", "session": {"tools": [' + tool + "]}}"

    async with calling() as caller:
        caller.send_frame(with_schema("[" * 5000 + "]" * 5000))
        caller.send_frame('{"type": "response.create", "pad": [' + "[]," * 10**6 + "[]]}")
        caller.send_frame(with_schema("[" * 190 + "]" * 190))
        await caller.caught_up()
    codes = [event["error"]["code"] for event in caller.seen("error")]
    assert codes == ["invalid_json", "event_too_large"] and len(caller.seen("session.updated")) == 2


async def test_long_text_is_refused_wherever_it_comes():
    longest, too_long = "a" * MAX_TEXT, "a" * (MAX_TEXT + 1)
    parts = [{"type": "input_text", "text": longest}] * 2
    result = {"type": "function_call_output", "call_id": "c", "output": too_long}
    events = [
        ("session.update", {"session": {"instructions": too_long}}),
        ("session.update", {"session": {"tools": [{"name": "f", "description": longest}] * 5}}),
        ("conversation.item.create", {"item": user_text(too_long)}),
        ("conversation.item.create", {"item": {"content": parts}}),
        ("conversation.item.create", {"item": result}),
        ("response.create", {"response": {"instructions": too_long}}),
        ("response.create", {"response": {"say": too_long}}),
        ("input.text.append", {"text": too_long}),
    ]
    async with calling(None, DUPLEX, instructions=longest) as caller:
        for kind, fields in events:
            message = (await caller.refusal(kind, **fields))["message"]
            assert "characters" in message and len(message) < 200


async def test_the_largest_session_is_shown_in_an_event_that_every_client_accepts():
    text = "\N{GRINNING FACE}" * MAX_TEXT
    async with calling() as caller:
        session = await caller.update(instructions=text, input_audio_transcription={"prompt": text})
    assert session["instructions"] == text


async def test_long_audio_in_an_item_or_a_reference_is_refused():
    audio = base64.b64encode(b"\xff" * 8000 * 121).decode()
    soundfile.write(file := io.BytesIO(), np.zeros(8000 * 61), 8000, format="FLAC")
    async with calling(input_audio_format="g711_ulaw") as caller:
        item = {"content": [{"type": "input_audio", "audio": audio}]}
        assert "120 s" in (await caller.refusal("conversation.item.create", item=item))["message"]
        session = {"ref_audio": data_url(file.getvalue())}
        assert "60 seconds" in (await caller.refusal("session.update", session=session))["message"]


class GatedAsr(ToneAsr):
    def __init__(self):
        super().__init__(delay_s=0)
        self.gate = anyio.Event()

    async def decode(self, audio, options, due):
        await self.gate.wait()
        async for recognition in super().decode(audio, options, due):
            yield recognition


async def test_a_fast_sender_is_held_back_by_its_socket_and_not_taken_for_dead(monkeypatch):
    monkeypatch.setattr(uvicorn_protocol, "PING_S", 0.2)
    asr, turns, sent = GatedAsr(), 30, []
    audio = base64.b64encode(pcm(turn("one two " * 10, 48_000))).decode()
    frame = json.dumps({"type": "input_audio_buffer.append", "audio": audio})
    session = {"type": "transcription", "sample_rate_hz": 48_000}
    session["turn_detection"] = {"type": "server_vad"}

    async def upload():
        for index in range(turns):
            await caller.socket.send(frame)
            sent.append(index)

    async with (
        serving(Script(asr=asr), idle_timeout_s=0.7) as server,
        server.call(DUPLEX, **session) as caller,
    ):
        caller.tasks.start_soon(upload)
        await caller.until("input_audio_buffer.committed")
        await anyio.sleep(1.2)
        assert len(sent) < turns and caller.close_code is None
        asr.gate.set()
        await caller.until(TRANSCRIBED, turns)
    assert set(caller.transcripts()) == {("one two " * 10).strip()}


async def test_a_peer_in_the_middle_of_a_slow_message_is_not_taken_for_dead(monkeypatch):
    monkeypatch.setattr(uvicorn_protocol, "PING_S", 0.2)
    text = json.dumps({"type": "input_audio_buffer.clear"}).encode()
    frame = Frame(Opcode.TEXT, text).serialize(mask=True)
    async with calling() as caller:
        transport = caller.socket.transport
        transport.pause_reading()
        for byte in frame:
            transport.write(bytes([byte]))
            await anyio.sleep(0.025)
        transport.resume_reading()
        await caller.until("input_audio_buffer.cleared")


async def test_a_peer_that_answers_no_ping_is_dropped(monkeypatch):
    monkeypatch.setattr(uvicorn_protocol, "PING_S", 0.1)
    async with calling() as caller:
        caller.socket.transport.pause_reading()
        caller.reading = False
        await eventually(lambda: caller.server.metric("sessions") == 0)


@pytest.mark.parametrize(("path", "last"), [(GA, "error"), (DUPLEX, "session.expired")])
async def test_an_idle_call_ends_but_not_during_a_reply(path, last):
    script = replying([0.6, "Yes."])
    async with serving(script, idle_timeout_s=0.4) as server, server.connect(path) as caller:
        await caller.send("session.update", session={"idle_timeout_s": 999})
        await caller.send("response.create", response={"modalities": ["text"]})
        assert await caller.closed() == 1000
    assert caller.types()[-2:] == [DONE, last] and caller.statuses() == ["completed"]
