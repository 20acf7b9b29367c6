"""Whatever is sent: an error event or none, never a traceback or a session that stops working."""

import base64
import io
import json

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from antiphon.engine.audio.pcm import PcmDecoder
from antiphon.realtime.openai import client_events
from antiphon.realtime.openai.session.spec import SessionSpec
from tests.doubles.caller import DUPLEX, GA, user_text
from tests.realtime.sockets import data_url, eventually, serving

pytestmark = pytest.mark.anyio


def seeded(examples):
    checks = list(HealthCheck)
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=checks,
    )


ODD = [None, True, 0, -1, 0.5, 10**30, 1e308, "", "inf", "nan", "root", "a", "\0", "\ud800", [], {}]
ANY_VALUE = st.sampled_from(ODD) | st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)
WIRE = {"type": "audio/pcm", "rate": 24_000}
SESSION = SessionSpec().model_dump(mode="json", exclude={"turn_taking"}) | {
    "tools": [{"type": "function", "name": "f", "parameters": {"type": "object"}}],
    "tool_choice": {"type": "function", "name": "f"},
    "turn_taking": {"lead_ms": 100, "backchannels": ["yeah"], "stop_phrases": ["stop"]},
    "audio": {"input": {"format": WIRE}, "output": {"format": WIRE, "voice": {"id": "v"}}},
    "extra_body": {"auto_response": True},
    "ref_audio": None,
}
SPOKEN = {"id": "b", "role": "user", "content": [{"type": "input_audio", "audio": "AAAA"}]}
CALL = {"type": "function_call", "name": "f", "call_id": "c", "arguments": "{}"}
RESPONSE = {"say": "Hi.", "metadata": {"k": "v"}, "conversation": "auto", "voice": "v"}
VALID = [
    *({"type": kind} for kind in {**client_events._EVENTS, **client_events._DUPLEX_EVENTS}),
    *[{"type": "session.update", "session": SESSION}] * 8,
    {
        "type": "input_audio_buffer.append",
        "audio": "AAAA",
        "format": "pcm16",
        "sample_rate_hz": 8e3,
    },
    {"type": "input_audio_buffer.commit", "response_create": True},
    *(
        {"type": "conversation.item.create", "item": item, "previous_item_id": "root"}
        for item in (
            user_text("Hi.", id="a"),
            SPOKEN,
            CALL,
            CALL | {"type": "function_call_output"},
        )
    ),
    *(
        {"type": f"conversation.item.{verb}", "item_id": "a", "audio_end_ms": 1}
        for verb in ("retrieve", "delete", "truncate")
    ),
    {"type": "response.create", "response": RESPONSE},
    {"type": "response.create", "response": SESSION | {"input": [user_text("Hi."), CALL]}},
    {"type": "playback.ack", "played_ms": 1, "response_id": None, "item_id": "a"},
    {"type": "session.event_ack", "server_event_seq": 1},
    {"type": "input.text.append", "text": "Hi."},
    {"type": "turn.signal", "event": "barge_in"},
]


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))


@st.composite
def damaged_events(draw, valid=VALID):
    """A valid event with up to two of its values replaced, so that it gets past the first check."""
    event = json.loads(json.dumps(draw(st.sampled_from(valid)) | {"event_id": "e"}))
    for _ in range(draw(st.integers(0, 2))):
        *parents, last = draw(st.sampled_from(list(paths(event))[1:]))
        holder = event
        for key in parents:
            holder = holder[key]
        holder[last] = json.loads(json.dumps(draw(ANY_VALUE)))
    return json.dumps(event)


@pytest.fixture
async def server():
    async with serving(max_sessions=100) as server:
        yield server


async def assert_survives(server, path, frames):
    # A client may ask for a sample rate that OpenAI's types do not have.
    async with server.connect(path, strict=False) as caller:
        await caller.send("session.update", session={})
        for frame in frames:
            caller.send_frame(frame)
        await caller.send("conversation.item.create", item=user_text("Still there?", id="last"))

        def answered():
            return any(e["item"]["id"] == "last" for e in caller.seen("conversation.item.done"))

        await eventually(lambda: caller.close_code or answered())
        assert caller.close_code in (None, 1000)
    assert {event["error"]["type"] for event in caller.seen("error")} <= {"invalid_request_error"}
    json.dumps(caller.events, allow_nan=False)


@seeded(60)
@given(
    st.sampled_from([GA, DUPLEX]),
    st.lists(damaged_events() | st.binary(max_size=20), min_size=6, max_size=12),
)
async def test_damaged_events(server, path, frames):
    await assert_survives(server, path, frames)


APPENDS = st.fixed_dictionaries(
    {
        "type": st.just("input_audio_buffer.append"),
        "audio": st.tuples(st.binary(min_size=1, max_size=9), st.integers(0, 3000)).map(
            lambda pattern: base64.b64encode(pattern[0] * pattern[1]).decode()
        ),
        "format": st.sampled_from(["pcm16", "pcm_f32le", "g711_ulaw", "g711_alaw"]),
        "sample_rate_hz": st.sampled_from([8000, 8001, 16_000, 44_100, 191_999]),
    }
)


@seeded(15)
@given(st.lists(APPENDS | st.just({"type": "input_audio_buffer.commit"}), min_size=3, max_size=8))
async def test_any_bytes_as_audio_in_changing_formats(server, appends):
    await assert_survives(server, DUPLEX, map(json.dumps, appends))


@seeded(25)
@given(
    st.sampled_from(["WAV", "FLAC", "OGG", "AIFF"]),
    st.dictionaries(st.integers(0, 90), st.integers(0, 255), max_size=4),
    st.none() | st.integers(0, 200),
)
async def test_damaged_reference_recordings(server, container, damage, length):
    soundfile.write(file := io.BytesIO(), np.sin(np.arange(2000) / 9), 8000, format=container)
    data = bytes(damage.get(index, byte) for index, byte in enumerate(file.getvalue()))
    update = {"type": "session.update", "session": {"ref_audio": data_url(data[:length])}}
    await assert_survives(server, DUPLEX, [json.dumps(update)])


@seeded(100)
@given(st.sampled_from(["pcm16", "float32", "ulaw", "alaw"]), st.lists(st.binary(), min_size=1))
def test_decoded_audio_is_in_range_however_the_bytes_are_cut(encoding, pieces):
    decoder = PcmDecoder(encoding)
    audio = np.concatenate([decoder.decode(piece) for piece in pieces])
    assert np.all(np.abs(audio) <= 1)
    assert np.array_equal(audio, PcmDecoder(encoding).decode(b"".join(pieces)))
