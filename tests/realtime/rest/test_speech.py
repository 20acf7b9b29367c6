import asyncio
import base64
import io
import json

import numpy as np
import openai
import pytest
import soundfile

from antiphon.engine.audio.files import read_audio
from tests.engine import real
from tests.engine.audio.media import with_soundfile

pytestmark = pytest.mark.slow

REQUEST = {"model": "tts-1", "voice": "alloy", "input": "Hello there.", "extra_body": {"seed": 1}}


def levels(data):
    return np.frombuffer(data, "<i2").astype(int)


@pytest.mark.parametrize("file_format", ["mp3", "opus", "aac", "flac", "wav"])
def test_the_sdk_gets_each_format(server, file_format):
    reply = server.sdk.audio.speech.create(**REQUEST, response_format=file_format)
    audio = asyncio.run(read_audio(io.BytesIO(reply.content), real.compute(), 24_000))
    expected = real.say("Hello there.")
    assert len(audio) == pytest.approx(len(expected), abs=2_400)
    assert audio.std() == pytest.approx(expected.std(), rel=0.2)
    assert reply.response.headers["content-type"].startswith("audio/")
    assert "x-antiphon-fallback" not in reply.response.headers


def test_streamed_whole_and_event_output_match_under_one_seed(server):
    create = server.sdk.audio.speech.with_streaming_response.create
    wav = server.sdk.audio.speech.create(**REQUEST, response_format="wav").content
    whole, rate = soundfile.read(io.BytesIO(wav), dtype="int16")
    with create(**REQUEST, response_format="pcm") as reply:
        assert reply.headers["transfer-encoding"] == "chunked"
        streamed = reply.read()
    with create(**REQUEST, response_format="pcm", stream_format="sse") as reply:
        *deltas, done = [json.loads(line[5:]) for line in reply.iter_lines() if line]
    assert rate == 24_000
    assert int.from_bytes(wav[40:44], "little") == len(streamed)
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    assert done["type"] == "speech.audio.done"
    for data in (streamed, b"".join(base64.b64decode(delta["audio"]) for delta in deltas)):
        np.testing.assert_allclose(levels(data), whole, atol=2)


@pytest.mark.parametrize("spoken", ["there", "[[ðˈɛɹ]]"])
def test_a_pronunciation_is_spelled_or_given_as_phonemes(server, spoken):
    body = {"input": "Hello 42.", "seed": 1, "pronunciations": {"42": spoken}}
    audio = server.http.post("/audio/speech", json=body).content
    heard = server.http.post(
        "/audio/transcriptions", files={"file": audio}, data={"language": "en"}
    )
    assert heard.json()["text"].endswith(" there.")


def test_wishes_that_cannot_be_met_fall_back_and_a_header_says_so(server):
    reference = base64.b64encode(with_soundfile(np.zeros(800), 8_000, format="WAV")).decode()
    body = {
        "input": "Hi.",
        "voice": {"id": "évil\r\nX-Injected: 1"},
        "instructions": "Whisper it.",
        "ref_audio": f"data:audio/wav;base64,{reference}",
        "speed": None,
    }
    reply = server.http.post("/audio/speech", json=body)
    assert reply.status_code == 200
    assert reply.headers["x-antiphon-voice"] == "en_US-ljspeech-medium"
    notes = reply.headers["x-antiphon-fallback"].split("; ")
    assert [note.split()[0] for note in notes] == ["voice", "instructions", "ref_audio"]
    assert "x-injected" not in reply.headers


def test_text_with_nothing_to_say_gives_a_valid_silent_file(server):
    reply = server.http.post("/audio/speech", json={"input": "🙂", "response_format": "flac"})
    assert not soundfile.read(io.BytesIO(reply.content))[0].any()


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("input", " \n"),
        ("input", "a" * 4097),
        ("input", None),
        ("speed", 5),
        ("speed", "nan"),
        ("voice", {"name": 1}),
        ("response_format", "midi"),
        ("sample_rate", 1),
        ("ref_audio", "voice.wav"),
        ("ref_audio", "data:audio/wav;base64,AAAA"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_an_invalid_field_is_a_400_that_names_it(server, field, value):
    with pytest.raises(openai.BadRequestError, match=field) as refusal:
        server.sdk.audio.speech.create(**{**REQUEST, "extra_body": {field: value}})
    assert refusal.value.param == field


@pytest.mark.parametrize(
    "body", [b"", b"[1]", b"\xff", b'{"input": "\\ud800"}', b"[" * 9999], ids=len
)
def test_a_body_that_is_no_json_object_is_a_400(server, body):
    reply = server.http.post("/audio/speech", content=body)
    assert reply.status_code == 400
    assert reply.json()["error"]["message"].startswith("request body")


def test_voices_and_models_are_listed(server):
    assert server.http.get("/audio/voices").json()["voices"] == ["en_US-ljspeech-medium"]
    assert [model.id for model in server.sdk.models.list()] == ["first", "second"]
