import re

import numpy as np
import openai
import pytest
from openai.types.audio import TranscriptionVerbose

from tests.engine import real
from tests.engine.audio.media import with_ffmpeg, with_soundfile

pytestmark = pytest.mark.slow

WORDS = ["good", "morning", "everyone", "thank", "you", "for", "coming"]


def words(text):
    return re.findall("[a-z]+", text.lower())


@pytest.fixture(scope="module")
def speech():
    pause = np.zeros(3 * 24_000, np.float32)
    return np.concatenate(
        [real.say("Good morning everyone."), pause, real.say("Thank you for coming.")]
    )


@pytest.fixture
def transcribe(server, speech):
    def create(data=None, **options):
        data = with_soundfile(speech, 24_000, format="WAV") if data is None else data
        return server.sdk.audio.transcriptions.create(
            model="whisper-1", file=("a", data), **options
        )

    return create


@pytest.mark.parametrize(("muxer", "codec"), [("webm", "libopus"), ("ipod", "aac")])
def test_a_browser_or_phone_recording_is_transcribed(transcribe, speech, muxer, codec):
    assert words(transcribe(with_ffmpeg(speech, 24_000, muxer, codec)).text) == WORDS


def test_text_and_subtitles(transcribe):
    assert words(transcribe(response_format="text", language="en")) == WORDS
    srt = transcribe(response_format="srt", language="en")
    assert re.fullmatch(r"(\d\n[\d:,]{12} --> [\d:,]{12}\n\S.*\n\n){2}", srt)
    assert transcribe(response_format="vtt", language="en").startswith("WEBVTT\n\n00:00:00.000")


def test_verbose_json_gives_the_language_and_times(transcribe, speech):
    reply = transcribe(response_format="verbose_json", timestamp_granularities=["segment"])
    reply = TranscriptionVerbose.model_validate(reply.to_dict())
    first, second = reply.segments
    assert reply.language == "en"
    assert reply.duration == pytest.approx(len(speech) / 24_000, abs=0.01)
    assert first.text + second.text == reply.text
    assert 2 < second.start - first.end < 3


def test_word_times_match_the_times_at_which_the_voice_said_them(transcribe):
    text = "Please book a table near the window. Thank you, and have a good evening."
    chunks = real.chunks_of(text)
    lead_s = 2
    audio = np.concatenate([np.zeros(lead_s * 24_000, "f"), *(chunk.audio for chunk in chunks)])
    reply = transcribe(
        with_soundfile(audio, 24_000, format="WAV"),
        response_format="verbose_json",
        timestamp_granularities=["word"],
    )
    heard = TranscriptionVerbose.model_validate(reply.to_dict()).words
    said = [word for chunk in chunks for word in chunk.words]
    assert [word.word.lower() for word in heard] == words(text)
    errors = [abs(h.start - lead_s - s.start_s) for h, s in zip(heard, said, strict=True)]
    # Whisper's attention runs about a tenth of a second ahead of the sound.
    assert np.median(errors) < 0.15 and max(errors) < 0.35
    edges = [edge for word in heard for edge in (word.start, word.end)]
    assert edges == sorted(edges)
    assert heard[7].start - heard[6].end > 0.15


def test_streamed_deltas_join_to_the_final_text(transcribe):
    *deltas, done = transcribe(stream=True)
    assert len(deltas) == 2
    assert "".join(event.delta for event in deltas) == done.text
    assert words(done.text) == WORDS


def test_silence_is_an_empty_transcript(transcribe):
    assert transcribe(with_soundfile(np.zeros(32_000), 16_000, format="WAV")).text == ""


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data": b""}, "empty"),
        ({"data": b"%PDF-1.7 and so on"}, "not in a supported audio format"),
        ({"language": "klingon", "stream": True}, "language"),
        ({"response_format": "diarized_json"}, "response_format"),
        ({"response_format": "srt", "stream": True}, "can stream"),
        ({"timestamp_granularities": ["word"]}, "timestamp_granularities"),
    ],
)
def test_what_cannot_be_done_is_a_400_that_names_the_cause(transcribe, options, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        transcribe(**options)


@pytest.mark.parametrize(
    "content_type",
    ["application/json", "multipart/form-data", "multipart/form-data; boundary=x"],
)
def test_a_body_that_is_no_form_is_a_400(server, content_type):
    headers = {"content-type": content_type}
    reply = server.http.post("/audio/transcriptions", content=b"{}junk", headers=headers)
    assert (reply.status_code, reply.json()["error"]["type"]) == (400, "invalid_request_error")
