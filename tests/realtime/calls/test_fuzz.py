"""Whatever is sent on any way in: its protocol's error or a clean close, and never a traceback."""

import json
from contextlib import aclosing

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.ways_in.callers import WebRtcCaller
from tests.doubles.caller import serving as serving_in_process
from tests.doubles.caller import user_text
from tests.doubles.virtual_time import on_virtual_time
from tests.realtime.live.caller import CLOCK, LIVE
from tests.realtime.openai.test_fuzz import damaged_events, seeded
from tests.realtime.phone.carrier import STARTS, Carrier
from tests.realtime.sockets import eventually, serving

JUNK = st.binary(max_size=20)

RESPONSES = {"model": "m", "instructions": "i", "tools": [CLOCK], "max_output_tokens": 20}
DELEGATION = {
    "type": "responses",
    "responses": RESPONSES | {"tool_choice": {"type": "function", "name": "clock"}},
}
LIVE_SESSION = {
    "model": "m",
    "instructions": "Hi.",
    "input": [user_text("Hi.")],
    "speech_eagerness": "low",
    "audio": {"format": {"type": "audio/pcm", "rate": 16_000}, "output": {"voice": {"id": "v"}}},
    "delegation": DELEGATION,
}
LIVE_START = {"type": "session.start", "session": LIVE_SESSION}
RESULT = {"type": "function_call_output", "call_id": "c", "output": "o"}
LIVE_EVENTS = [
    LIVE_START,
    *[{"type": "session.update", "session": {"delegation": DELEGATION}}] * 3,
    {"type": "session.input_audio.append", "audio": "AAAA"},
    {"type": "session.input_audio.mute"},
    {"type": "response.create"},
    *({"type": "response.item.create", "item": item} for item in (RESULT, user_text("a", id="a"))),
    *(
        {"type": f"session.{kind}.append", "content": "Hi.", "delegation_id": None}
        for kind in ("instructions", "thinking", "commentary")
    ),
]


@seeded(80)
@given(damaged_events([LIVE_START]), st.lists(damaged_events(LIVE_EVENTS) | JUNK, max_size=10))
@on_virtual_time
async def test_damaged_live_events(start, frames):
    async with serving_in_process() as server, server.connect(LIVE) as caller:
        for frame in (start, *frames):
            caller.send_frame(frame)
        await caller.send("session.input_audio.unmute", event_id="last")
        await anyio.sleep(1)
        if caller.types()[0] == "session.started":
            assert caller.close_code is None and caller.seen("session.input_audio.unmuted")
        else:
            assert caller.close_code == 1008 and caller.types() == ["error"]
    assert {event["error"]["type"] for event in caller.seen("error")} <= {"invalid_request_error"}


MEDIA = {"track": "inbound", "chunk": "1", "timestamp": "20", "payload": "////"}
PHONE_STARTS = [{"event": "start", "start": start} for start in STARTS.values()]
PHONE_MESSAGES = [
    *PHONE_STARTS,
    *({"event": "media", "media": MEDIA | {"chunk": chunk}} for chunk in (1, 2, 9, 70_000)),
    {"event": "mark", "mark": {"name": "1"}},
    {"event": "dtmf", "dtmf": {"digit": "#"}},
    {"event": "error", "payload": {"code": 100_002, "title": "unknown_error"}},
    {"event": "stop", "stop": {}},
]


@seeded(120)
@given(damaged_events(PHONE_STARTS), st.lists(damaged_events(PHONE_MESSAGES) | JUNK, max_size=8))
@on_virtual_time
async def test_damaged_carrier_messages(start, frames):
    async with serving_in_process() as server:
        async with server.connect("/v1/phone/twilio", kind=Carrier) as phone:
            for frame in (start, *frames):
                phone.send_frame(frame)
            await anyio.sleep(3)
            assert phone.close_code in (None, 1000, 1008)
        await anyio.sleep(1)
        assert server.metric("sessions") == server.metric("errors_total", stage="session") == 0


@pytest.fixture
async def server():
    async with serving(max_sessions=100) as server:
        yield server


@pytest.fixture
async def offer():
    async with aclosing(WebRtcCaller()) as caller:
        return (await caller.offer()).splitlines()


# The server drops an offer's candidates, so no damage can make it send anything anywhere.
@pytest.mark.anyio
@seeded(60)
@given(
    st.dictionaries(st.integers(0, 40), st.integers(0, 40) | st.text(max_size=8), max_size=3),
    st.booleans(),
)
async def test_damaged_webrtc_offers(server, offer, damage, as_form):
    lines = []
    for index, line in enumerate(offer):
        change = damage.get(index, len(line))
        lines.append(line[:change] if isinstance(change, int) else line[:10] + change)
    sdp = "\r\n".join(lines)
    body = {"files": {"sdp": (None, sdp), "session": (None, "{}")}} if as_form else {"content": sdp}
    response = await server.http("POST", "/v1/realtime/calls", **body)
    if response.status_code == 201:
        assert (await server.http("POST", f"{response.headers['location']}/hangup")).is_success
    else:
        assert response.status_code == 400 and response.json()["error"]["code"] == "invalid_offer"


@pytest.fixture
async def webrtc_caller(server):
    async with aclosing(WebRtcCaller()) as caller:
        response = await server.http("POST", "/v1/realtime/calls", content=await caller.offer())
        await caller.accept(response.text)
        yield caller


@pytest.mark.anyio
@seeded(20)
@given(st.lists(damaged_events() | JUNK, min_size=4, max_size=10))
async def test_damaged_events_on_a_webrtc_data_channel(webrtc_caller, frames):
    webrtc_caller.events.clear()
    for frame in frames:
        if "session.close" not in str(frame):
            webrtc_caller.channel.send(frame)
    webrtc_caller.channel.send(json.dumps({"type": "last", "event_id": "last"}))

    def errors():
        return [event["error"] for event in webrtc_caller.events if event["type"] == "error"]

    await eventually(lambda: any(error["event_id"] == "last" for error in errors()))
    assert {error["type"] for error in errors()} == {"invalid_request_error"}
