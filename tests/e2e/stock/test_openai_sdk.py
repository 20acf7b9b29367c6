import base64

import pytest
from openai import OpenAI

from tests.doubles.caller import TRANSCRIBED

pytestmark = pytest.mark.slow


@pytest.fixture
def client(tap):
    return OpenAI(api_key="any", websocket_base_url=f"{tap.url}/v1")


def spoken_turn(connection, path, until="response.done"):
    audio = path.read_bytes() + bytes(48_000 * 4)
    connection.input_audio_buffer.append(audio=base64.b64encode(audio).decode())
    events = []
    for event in connection:
        assert event.type != "error", event
        events.append(event)
        if event.type == until:
            break
    return events


def joined(events, kind, field="delta"):
    return "".join(getattr(event, field) for event in events if event.type == kind)


def test_a_spoken_turn_in_ga(client, tap, recording):
    with client.realtime.connect(model="gpt-realtime") as connection:
        session = {"type": "realtime", "audio": {"output": {"voice": "marin"}}}
        connection.session.update(session=session)
        events = spoken_turn(connection, recording())
    assert "France" in joined(events, TRANSCRIBED, "transcript")
    assert "Paris" in joined(events, "response.output_audio_transcript.delta")
    assert len(joined(events, "response.output_audio.delta")) > 24_000
    assert events[-1].response.status == "completed" and events[-1].response.usage.output_tokens
    tap.assert_valid_ga()


def test_a_spoken_turn_in_beta(client, recording):
    with client.beta.realtime.connect(model="gpt-4o-realtime-preview") as connection:
        connection.session.update(session={"modalities": ["text", "audio"], "voice": "alloy"})
        events = spoken_turn(connection, recording())
    assert "Paris" in joined(events, "response.audio_transcript.delta")
    assert len(joined(events, "response.audio.delta")) > 24_000
    assert events[-1].response.output[0].content[0].type == "audio"


def test_a_client_secret_presets_a_transcription_session(real_server, tap, recording):
    backend = OpenAI(api_key="any", base_url=f"{real_server.http_url}/v1")
    secret = backend.realtime.client_secrets.create(session={"type": "transcription"})
    browser = OpenAI(api_key=secret.value, websocket_base_url=f"{tap.url}/v1")
    with browser.realtime.connect(model="any") as connection:
        events = spoken_turn(connection, recording(), until=TRANSCRIBED)
    assert events[0].session.type == "transcription" and "France" in events[-1].transcript
