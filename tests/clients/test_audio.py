"""Files, and the sound devices as far as they can be tested without hardware."""

import asyncio
import sys
from contextlib import aclosing, nullcontext
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile

from antiphon.clients import AudioError, DeviceSpeaker, VirtualSpeaker, microphone, read_audio
from antiphon.clients.audio import speech_span
from tests.clients.doubles import tone


def pitch(samples, rate=16_000):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels"),
    [
        ("a.wav", "PCM_U8", 8_000, 1),
        ("a.wav", "ULAW", 8_000, 1),
        ("a.wav", "PCM_24", 192_000, 3),
        ("a.wav", "DOUBLE", 44_100, 2),
        ("a.flac", "PCM_16", 22_050, 2),
        ("a.mp3", None, 44_100, 2),
        ("a.ogg", None, 48_000, 1),
    ],
)
def test_any_format_keeps_its_pitch_length_and_level(tmp_path, name, subtype, rate, channels):
    soundfile.write(tmp_path / name, np.tile(tone(1, rate)[:, None], channels), rate, subtype)
    samples = read_audio(tmp_path / name)
    assert len(samples) == pytest.approx(16_000, rel=0.1)
    assert pitch(samples) == pytest.approx(440, abs=2)
    assert samples.std() == pytest.approx(tone(1).std(), rel=0.1)


def test_a_phone_recording_is_read_too(tmp_path):
    with av.open(tmp_path / "memo.m4a", "w") as container:
        stream = container.add_stream("aac", rate=48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(tone(1, 48_000)[None], "fltp", "mono")
        frame.sample_rate = 48_000
        container.mux(stream.encode(frame) + stream.encode(None))
    assert pitch(read_audio(tmp_path / "memo.m4a")) == pytest.approx(440, abs=2)


@pytest.mark.parametrize("content", [None, b"", b"these are not samples"])
def test_a_file_that_is_not_audio_is_named_in_one_line(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(AudioError, match=r"^cannot read .*bad\.wav: .+$"):
        read_audio(tmp_path / "bad.wav")


@pytest.mark.parametrize("gain", [1, 0.02])
def test_speech_is_found_among_room_noise_and_clicks_at_any_gain(gain):
    recording = np.pad(tone(1), 12_000) + np.random.default_rng(0).normal(0, 0.01, 48_000)
    recording[44_000:44_003] = 0.5
    assert speech_span(recording * gain, 24_000) == pytest.approx((0.5, 1.5), abs=0.02)


def test_the_virtual_speaker_queues_early_audio_and_leaves_a_gap_before_late_audio():
    now = [0.0]
    speaker = VirtualSpeaker(lambda: now[0])
    for now[0] in (0, 0.1, 1):
        speaker.play("r1", np.ones(4800, "f"))
    now[0] = 1.1
    edges = np.flatnonzero(np.diff(speaker.recording())) + 1
    assert list(edges / 24_000) == [0.4, 1]
    assert speaker.played_ms("r1") == 500


@pytest.fixture
def sound_card(monkeypatch):
    """Takes the place of sounddevice, and gives the test the stream's callback."""
    card = SimpleNamespace()
    card.InputStream = card.OutputStream = lambda **options: nullcontext(vars(card).update(options))
    monkeypatch.setitem(sys.modules, "sounddevice", card)
    return card


def test_the_device_speaker_plays_without_gaps_and_stops_at_once(sound_card):
    block = np.full((2400, 1), np.nan, "f")
    with DeviceSpeaker() as speaker:
        speaker.play("r1", np.full(1200, 0.1, "f"))
        speaker.play("r2", np.full(9600, 0.2, "f"))
        sound_card.callback(block)
        assert block[[0, 1199, 1200, -1], 0] == pytest.approx([0.1, 0.1, 0.2, 0.2])
        speaker.stop()
        sound_card.callback(block)
    assert not block.any()
    assert (speaker.played_ms("r1"), speaker.played_ms("r2")) == (50, 50)


@pytest.mark.anyio
async def test_the_microphone_copies_the_buffer_that_the_device_reuses(sound_card):
    async with aclosing(microphone()) as chunks:
        reading = asyncio.ensure_future(anext(chunks))
        await asyncio.sleep(0)
        block = np.zeros((sound_card.blocksize, 1), "f")
        for block[:] in (1, 2):
            sound_card.callback(block)
        assert [(await reading).sum(), (await anext(chunks)).sum()] == [3200, 6400]


@pytest.mark.parametrize(
    ("failure", "advice"), [("ImportError", "pip install"), ("OSError", "libportaudio2")]
)
def test_missing_sound_libraries_say_what_to_install(tmp_path, monkeypatch, failure, advice):
    (tmp_path / "sounddevice.py").write_text(f"raise {failure}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    with pytest.raises(AudioError, match=advice), DeviceSpeaker():
        pass
