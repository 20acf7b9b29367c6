"""One spoken turn in each dialect, and what chooses the dialect."""

import pytest
from openai.types.beta.realtime import RealtimeServerEvent as BetaEvent
from pydantic import TypeAdapter

from antiphon.realtime.openai import websocket
from tests.doubles.caller import AUDIO, COMMITTED, DONE, DUPLEX, GA, STARTED, TRANSCRIBED
from tests.realtime.sockets import BETA, OLD_DUPLEX, calling, in_order, serving

pytestmark = pytest.mark.anyio

BETA_AUDIO = "response.audio.delta"
EXTENSIONS = {"response.speak", "response.listen", "turn.timing", "overlap.decision"}


async def spoken_turn(path, headers=()):
    async with calling(None, path, headers) as caller:
        await caller.speak("what time is it")
        await caller.until(DONE)
    assert caller.transcripts() == ["what time is it"] and not caller.seen("error")
    ids = [event["event_id"] for event in caller.events]
    assert len(set(ids)) == len(ids)
    return caller


async def test_a_ga_turn_comes_in_the_order_that_clients_rely_on():
    caller = await spoken_turn(GA)
    assert in_order(
        caller.types(),
        *("session.created", STARTED, "input_audio_buffer.speech_stopped", COMMITTED),
        *("conversation.item.added", TRANSCRIBED, "conversation.item.done"),
        *("response.created", "response.output_item.added", "conversation.item.added"),
        *("response.content_part.added", AUDIO, "response.output_audio.done"),
        *("response.output_audio_transcript.done", "response.content_part.done"),
        *("response.output_item.done", "conversation.item.done", DONE),
    )
    assert not {BETA_AUDIO, "conversation.item.created", *EXTENSIONS} & set(caller.types())
    assert not any("server_event_seq" in event for event in caller.events)
    question, answer = caller.seen("conversation.item.added")
    assert question["item"]["id"] == caller.seen(STARTED)[0]["item_id"]
    assert answer["previous_item_id"] == question["item"]["id"]
    assert len(caller.audio()) == 0.9 * 48_000


async def test_a_beta_turn_has_beta_names_and_shapes():
    caller = await spoken_turn(GA, BETA)
    assert not {AUDIO, "conversation.item.added", *EXTENSIONS} & set(caller.types())
    assert len(caller.audio(BETA_AUDIO)) == 0.9 * 48_000
    (item,) = caller.seen(DONE)[0]["response"]["output"]
    assert item["content"] == [{"type": "audio", "transcript": "Here you are."}]
    session = caller.events[0]["session"]
    assert session["input_audio_format"] == "pcm16" and not {"type", "audio"} & set(session)
    beta_event = TypeAdapter(BetaEvent)
    # The session itself is left out, since that type lists OpenAI's models by name.
    for event in caller.events[2:]:
        beta_event.validate_python(event)


@pytest.mark.parametrize(
    ("path", "delta"),
    [(DUPLEX, AUDIO), (OLD_DUPLEX, BETA_AUDIO), (f"{GA}?minicpmo45_native_duplex=1", BETA_AUDIO)],
)
async def test_a_duplex_turn_is_numbered_and_has_the_extensions(path, delta):
    caller = await spoken_turn(path)
    created, *later = caller.events
    assert created["resume_token"] and "server_event_seq" not in created
    assert created["session"]["capabilities"]["supports_session_resume"]
    assert [event["server_event_seq"] for event in later] == list(range(1, len(later) + 1))
    assert in_order(caller.types(), "conversation.item.created", "response.speak", delta)
    last = caller.seen(delta)[-1]
    assert (last["format"], last["sample_rate_hz"]) == ("pcm16", 24_000)
    assert last["metadata"] == {"audio_duration_ms": 900}
    assert last["item_id"] == f"item_{last['response_id']}"
    assert caller.seen("turn.timing")[0]["response_id"] == last["response_id"]


@pytest.mark.parametrize(
    ("path", "headers", "delta", "nested"),
    [
        (f"{GA}?events=beta", {}, BETA_AUDIO, True),
        (f"{GA}?events=ga", BETA, AUDIO, False),
        (f"{OLD_DUPLEX}?events=ga", {}, AUDIO, False),
        (DUPLEX, BETA, AUDIO, False),
    ],
)
async def test_the_query_changes_the_names_alone(path, headers, delta, nested):
    caller = await spoken_turn(path, headers)
    assert {AUDIO, BETA_AUDIO} & set(caller.types()) == {delta}
    assert ("output_modalities" in caller.events[0]["session"]) == nested


@pytest.mark.parametrize("path", [GA, f"{GA}?model=gpt-realtime", f"{DUPLEX}&model=any"])
async def test_the_server_speaks_first_unless_a_duplex_client_may_want_to_resume(path):
    async with serving() as server, server.connect(path) as caller:
        assert (await caller.until("session.created"))["session"]["id"]


@pytest.mark.parametrize("query", ["", "&model=any&autostart=0", "&model=any&resume=1"])
async def test_a_duplex_client_that_never_opens_its_session_is_told_so(query, monkeypatch):
    monkeypatch.setattr(websocket, "_OPENING_TIMEOUT_S", 0.05)
    async with serving() as server, server.connect(DUPLEX + query) as caller:
        assert await caller.closed() == 1008
    assert [event["error"]["code"] for event in caller.events] == ["config_timeout"]


@pytest.mark.parametrize(
    ("kind", "code"), [("session.update", "bad_event"), ("response.create", "session_not_open")]
)
async def test_a_bad_opening_event_is_named_in_its_error(kind, code):
    async with serving() as server, server.connect(DUPLEX) as caller:
        error = await caller.refusal(kind, session={"speed": 99}, event_id="mine")
        assert await caller.closed() == 1008
    assert (error["code"], error["event_id"]) == (code, "mine")


async def test_a_proposed_session_id_is_used_if_it_is_plain_and_free():
    async with serving() as server, server.call(OLD_DUPLEX, session_id="call-7") as first:
        assert first.events[0]["session"]["id"] == "call-7"
        async with server.connect(f"{OLD_DUPLEX}?session_id=call-7&model=any") as second:
            assert (await second.until("error"))["error"]["code"] == "session_exists"
        async with server.call(OLD_DUPLEX, session_id="a\nb") as third:
            assert third.events[0]["session"]["id"].startswith("sess_")


@pytest.mark.parametrize(
    ("path", "session"),
    [
        (f"{GA}?intent=transcription", {}),
        (GA, {"type": "transcription"}),
        (GA, {"type": "transcription", "audio": {"input": {"transcription": None}}}),
    ],
)
async def test_a_transcription_session_never_responds(path, session):
    async with calling(None, path, **session) as caller:
        await caller.speak("what time is it")
        assert (await caller.until(TRANSCRIBED))["usage"]["seconds"] == pytest.approx(1, abs=0.1)
        assert "transcription" in (await caller.refusal("response.create"))["message"]
    assert caller.seen("session.updated")[0]["session"]["type"] == "transcription"
    assert not caller.seen("response.created")


async def test_a_beta_transcription_session_has_events_of_its_own():
    async with serving() as server, server.connect(f"{GA}?intent=transcription", BETA) as caller:
        patch = {"input_audio_transcription": {"language": "en"}}
        kind = "transcription_session.update"
        updated = await caller.request(kind, f"{kind}d", session=patch)
    assert caller.types()[0] == "transcription_session.created"
    assert updated["session"]["input_audio_transcription"]["language"] == "en"
