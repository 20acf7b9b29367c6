"""The real voice."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.engine.compute import at_once
from antiphon.engine.errors import SetupError
from antiphon.engine.runtime import hub
from antiphon.engine.runtime.onnx_session import open_session
from antiphon.engine.settings.speech import TtsSettings
from antiphon.engine.tts.piper.voice import load_piper
from antiphon.engine.tts.speaker import Speaker
from antiphon.engine.tts.speech import SpeechOptions
from tests.engine import real

pytestmark = pytest.mark.slow

LSB = 1 / 32768


def load(cache_dir=None, **options):
    return load_piper(TtsSettings(**options), cache_dir or hub.default_cache_dir(), real.compute())


@pytest.fixture(scope="module")
def model_file():
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return hub.fetch("rhasspy/piper-voices", [name, name + ".json"]) / name


def test_streaming_gives_what_the_uncut_graph_gives(model_file, monkeypatch):
    voice = real.speaker().voices[0]
    monkeypatch.setattr(voice.config, "noise_scale", 0.0)
    monkeypatch.setattr(voice.config, "noise_w_scale", 0.0)
    words = ["Seven", "swans", "swam", "over", "the", "lake", "and", "into", "the", "river."]
    ids = voice.phonemize(words).ids
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": np.float32([0, 1, 0])}
    uncut = open_session(model_file, 1).run(None, inputs)[0].ravel()

    async def stream():
        async with voice.open(words, SpeechOptions(), at_once) as segment:
            pieces, pending = [], []
            async for frame in segment.talk():
                pending.append(frame)
                if len(pending) == 19:
                    pieces.append(await segment.code2wav(pending))
                    pending = []
            return np.concatenate(pieces + ([await segment.code2wav(pending)] if pending else []))

    assert np.abs(uncut).max() > 0.1
    np.testing.assert_allclose(asyncio.run(stream()), uncut, atol=LSB)


@pytest.fixture(scope="module")
def one_shot():
    whole = TtsSettings(chunk_policy="ramp", chunk_ramp=(9999, 9999))
    return real.say("Good morning, all.", Speaker(real.speaker().voices, whole))


@settings(derandomize=True, deadline=None, max_examples=6)
@given(ramp=st.lists(st.integers(1, 40), min_size=2, max_size=8), steady=st.integers(10, 80))
def test_any_chunk_sizes_give_the_one_shot_audio(one_shot, ramp, steady):
    chunking = TtsSettings(chunk_policy="ramp", chunk_ramp=ramp, chunk_frames=steady)
    streamed = real.say("Good morning, all.", Speaker(real.speaker().voices, chunking))
    np.testing.assert_allclose(streamed, one_shot, atol=LSB / 4)


def test_too_little_context_is_approximate_and_the_log_says_so(one_shot, caplog):
    streamed = real.say("Good morning, all.", load(code2wav_context=2))
    assert "approximate" in caplog.text
    length = min(len(streamed), len(one_shot))
    assert np.abs(streamed[:length] - one_shot[:length]).max() > 100 * LSB


def test_a_seed_repeats_the_audio_even_beside_other_streams():
    with ThreadPoolExecutor() as pool:
        first, other, again = pool.map(lambda seed: real.say("Hello.", seed=seed), [-7, 8, -7])
    np.testing.assert_allclose(first, again, atol=LSB / 4)
    assert np.abs(first[:5000] - other[:5000]).max() > 0.01


@pytest.mark.parametrize("speed", [0.5, 4])
def test_speed_scales_the_length(speed):
    text = "This is how fast I can talk."
    assert len(real.say(text, speed=speed)) * speed == pytest.approx(len(real.say(text)), rel=0.15)


def test_speech_starts_at_once_and_pauses_stay_short():
    audio = real.say("Well... yes. First: this; then, that!\n\nIs it so?")
    loud = np.flatnonzero(np.abs(audio) > 0.01) / 24_000
    assert loud[0] < 0.06
    assert 0.2 < np.diff(loud).max() < 0.5
    assert len(audio) / 24_000 - loud[-1] < 0.2


def test_word_times_follow_the_sound():
    chunks = real.chunks_of("It is $1,234.56 of the total. Go.")
    audio = np.concatenate([chunk.audio for chunk in chunks])
    words = {word.text.strip(): word for chunk in chunks for word in chunk.words}
    lengths = {text: word.end_s - word.start_s for text, word in words.items()}
    assert lengths["$1,234.56"] > 2.5
    assert 0.03 < lengths["of"] < 0.3
    assert 0.03 < lengths["the"] < 0.3
    pause = audio[int((words["total."].end_s + 0.06) * 24_000) : int(words["Go."].start_s * 24_000)]
    assert np.abs(pause).max() < 0.02
    assert words["Go."].end_s == pytest.approx(len(audio) / 24_000, abs=0.15)


@pytest.mark.parametrize("text", ["a\0b \ud800", "[[hˈaɪ]]", "你好。", "ـ", "𝟘 ½"])
def test_odd_text_is_survived(text):
    assert "".join(word.text for chunk in real.chunks_of(text) for word in chunk.words) == text


def test_a_cached_voice_loads_without_the_hub(monkeypatch):
    real.speaker()
    monkeypatch.setattr(hub, "fetch", lambda *arguments: pytest.fail("asked the hub"))
    assert load().voices[0].name == "en_US-ljspeech-medium"


def test_a_voice_loads_from_a_folder(model_file, tmp_path):
    (tmp_path / "mine.onnx").symlink_to(model_file)
    config = json.loads(model_file.with_suffix(".onnx.json").read_bytes())
    (tmp_path / "mine.onnx.json").write_text(json.dumps(config))
    mine = load(tmp_path / "cache", voice=str(tmp_path))
    assert mine.voices[0].name == "mine"
    np.testing.assert_allclose(real.say("Hello.", mine), real.say("Hello."), atol=LSB)


@pytest.mark.parametrize(
    ("files", "source", "cause"),
    [
        ([], "missing.onnx", "not a file, a folder or a name"),
        (["a.onnx", "b.onnx"], ".", "holds 2 .onnx files"),
        (["a.onnx"], "a.onnx", "needs its a.onnx.json"),
        (["a.onnx", "a.onnx.json"], "a.onnx", "not a Piper voice"),
    ],
)
def test_a_bad_voice_names_the_cause(tmp_path, files, source, cause):
    for name in files:
        (tmp_path / name).write_text("junk")
    with pytest.raises(SetupError, match=cause):
        load(tmp_path / "cache", voice=str(tmp_path / source))
