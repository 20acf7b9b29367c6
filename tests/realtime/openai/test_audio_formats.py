import base64
import io
import wave

import numpy as np
import pytest
import soundfile

from antiphon.engine.audio.pcm import PcmDecoder, encode
from tests.doubles.caller import AUDIO, DUPLEX, GA, STARTED, TRANSCRIBED
from tests.realtime.sockets import BETA, calling, serving, turn

pytestmark = pytest.mark.anyio


def reference_encode(audio, subtype):
    """libsndfile shares no code with the server's codecs."""
    file = io.BytesIO()
    soundfile.write(file, audio, 8000, subtype, "LITTLE", "RAW")
    return file.getvalue()


def reference_decode(data, subtype):
    raw = {"samplerate": 8000, "channels": 1, "format": "RAW", "endian": "LITTLE"}
    return soundfile.read(io.BytesIO(data), dtype="float32", subtype=subtype, **raw)[0]


@pytest.mark.parametrize("law", ["ulaw", "alaw"])
def test_g711_agrees_with_libsndfile(law):
    codes, subtype = bytes(range(256)), law.upper()
    levels = reference_decode(codes, subtype)
    assert np.array_equal(PcmDecoder(law).decode(codes), levels)
    assert np.array_equal(reference_decode(encode(levels, law), subtype), levels)
    every_sample = np.arange(-32768, 32768, dtype="f") / 32768
    ours = reference_decode(encode(every_sample, law), subtype)
    theirs = reference_decode(reference_encode(every_sample, subtype), subtype)
    assert np.all(np.abs(ours - every_sample) <= np.abs(theirs - every_sample))


def nested(**wire):
    return {"audio": {"input": {"format": wire}, "output": {"format": wire}}}


def flat(name, rate=24_000):
    rates = {"input": {"sample_rate_hz": rate}, "output": {"sample_rate_hz": rate}}
    return {"input_audio_format": name, "output_audio_format": name, "audio": rates}


@pytest.mark.parametrize(
    ("path", "headers", "session", "subtype", "rate"),
    [
        (GA, {}, nested(type="audio/pcm", rate=24_000), "PCM_16", 24_000),
        (GA, {}, nested(type="audio/pcmu"), "ULAW", 8000),
        (GA, {}, nested(type="audio/pcma"), "ALAW", 8000),
        (f"{GA}?events=ga", BETA, flat("g711_ulaw"), "ULAW", 8000),
        (DUPLEX, {}, flat("g711_alaw"), "ALAW", 8000),
        (DUPLEX, {}, flat("pcm16", 8000), "PCM_16", 8000),
        (DUPLEX, {}, flat("pcm16", 44_100), "PCM_16", 44_100),
        (DUPLEX, {}, flat("pcm16", 48_000), "PCM_16", 48_000),
        (DUPLEX, {}, flat("pcm_f32le", 16_000), "FLOAT", 16_000),
        (DUPLEX, {}, flat("pcm_f32le", 192_000), "FLOAT", 192_000),
    ],
)
async def test_every_format_gives_the_same_turn_and_times(path, headers, session, subtype, rate):
    async with calling(None, path, headers, **session) as caller:
        for frame in turn("what time is it", rate).reshape(-1, rate // 50):
            await caller.append(reference_encode(frame, subtype))
        item_id = (await caller.until("response.done"))["response"]["output"][0]["id"]
        cut = {"item_id": item_id, "content_index": 0, "audio_end_ms": 600}
        await caller.send("conversation.item.truncate", **cut)
        kept = await caller.retrieve(item_id)
    assert caller.transcripts() == ["what time is it"]
    (started,), (stopped,) = caller.seen(STARTED), caller.seen("input_audio_buffer.speech_stopped")
    assert started["audio_start_ms"] == pytest.approx(700, abs=50)
    assert stopped["audio_end_ms"] == pytest.approx(2100, abs=50)
    assert kept["content"][0]["transcript"] == "Here you"
    reply = reference_decode(caller.audio(), subtype)
    assert len(reply) == 0.9 * rate and 0.1 < np.median(reply) < 0.2


async def test_a_ga_session_takes_rates_that_openai_does_not():
    async with serving() as server, server.connect(strict=False) as caller:
        session = await caller.update(**nested(type="audio/pcm", rate=16_000))
        await caller.reply()
    assert session["audio"]["output"]["format"] == {"type": "audio/pcm", "rate": 16_000}
    assert len(caller.audio()) == 0.9 * 32_000


async def test_an_append_can_declare_its_own_format():
    async with calling(None, DUPLEX) as caller:
        data = reference_encode(turn("hello", 22_050), "FLOAT")
        await caller.append(data, format="pcm_f32le", sample_rate_hz=22_050)
        assert (await caller.until(TRANSCRIBED))["transcript"] == "hello"


async def test_each_wav_delta_is_a_whole_file_and_wav_is_no_input_format():
    async with calling(None, DUPLEX, output_audio_format="wav") as caller:
        await caller.reply()
        error = await caller.refusal("session.update", session={"input_audio_format": "wav"})
    files = [io.BytesIO(base64.b64decode(event["delta"])) for event in caller.seen(AUDIO)]
    assert sum(wave.Wave_read(file).getnframes() for file in files) == 0.9 * 24_000
    assert error["code"] == "unsupported_audio_format" and "g711_ulaw" in error["message"]
