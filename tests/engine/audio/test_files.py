"""Reading and writing audio files."""

import asyncio
import io
import socket
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.engine.audio.encoders import CONTAINERS, encode_stream, encode_whole
from antiphon.engine.audio.files import read_audio
from antiphon.engine.errors import InvalidInput
from tests.engine import real
from tests.engine.audio.media import with_ffmpeg, with_soundfile


def tone(rate, seconds=1.0):
    return np.float32(0.4 * np.sin(np.arange(int(rate * seconds)) * 2 * np.pi * 440 / rate))


def read(data, **options):
    return asyncio.run(read_audio(io.BytesIO(data), real.compute(), **options))


def assert_is_the_tone(audio):
    assert len(audio) / 16_000 == pytest.approx(1, abs=0.12)
    spectrum = np.abs(np.fft.rfft(audio))
    assert spectrum.argmax() * 16_000 / len(audio) == pytest.approx(440, abs=2)
    assert 0.03 < audio.std() < 0.35


def unfinished_wav():
    data = with_soundfile(tone(16_000), 16_000, format="WAV")
    return data[:4] + bytes(4) + data[8:40] + bytes(4) + data[44:]


@cache
def files():
    stereo = np.stack([tone(44_100), np.zeros(44_100)], axis=1)
    return {
        "stereo wav": with_soundfile(stereo, 44_100, format="WAV", subtype="PCM_24"),
        "telephone wav": with_soundfile(tone(8_000), 8_000, format="WAV", subtype="ULAW"),
        "rf64": with_soundfile(tone(96_000), 96_000, format="RF64", subtype="DOUBLE"),
        "unfinished wav": unfinished_wav(),
        "aiff": with_soundfile(tone(22_050), 22_050, format="AIFF"),
        "flac": with_soundfile(tone(16_000), 16_000, format="FLAC"),
        "vorbis": with_soundfile(tone(32_000), 32_000, format="OGG"),
        "mp3": with_ffmpeg(tone(48_000), 48_000, "mp3", "libmp3lame", "stereo"),
        "browser webm": with_ffmpeg(tone(48_000), 48_000, "webm", "libopus", live="1"),
        "phone m4a": with_ffmpeg(tone(48_000), 48_000, "ipod", "aac"),
        "surround m4a": with_ffmpeg(tone(48_000), 48_000, "mp4", "aac", "7.1"),
        "safari mp4": with_ffmpeg(tone(48_000), 48_000, "mp4", "aac", movflags="empty_moov"),
    }


@pytest.mark.parametrize("kind", files())
def test_common_formats_become_mono_at_16_khz(kind):
    assert_is_the_tone(read(files()[kind]))


@pytest.mark.parametrize("kind", ["stereo wav", "flac", "mp3", "browser webm"])
def test_a_recording_that_was_cut_off_gives_what_it_has(kind):
    data = files()[kind]
    assert 0.5 < len(read(data[: len(data) * 4 // 5])) / 16_000 < 0.95


@pytest.mark.parametrize("kind", ["flac", "browser webm"])
def test_audio_over_the_limit_is_refused(kind):
    with pytest.raises(InvalidInput, match=r"longer than the limit of 0\.5 seconds"):
        read(files()[kind], max_seconds=0.5)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"Dear diary, " * 50, "not in a supported audio format"),
        (with_soundfile(tone(8_000, 0), 8_000, format="WAV"), "no audio samples"),
        (with_soundfile(tone(8_000), 1, format="WAV"), "sample rate of 1 Hz"),
    ],
    ids=["empty", "text", "header only", "absurd rate"],
)
def test_what_cannot_be_read_names_the_cause(data, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(data)


def test_a_file_of_two_samples_is_still_audio():
    assert len(read(with_soundfile(np.zeros(2), 192_000, format="WAV"))) == 1


def test_samples_that_are_not_numbers_are_tamed():
    wild = np.tile([np.nan, np.inf, -1e30, 0.5], 4000)
    assert np.abs(read(with_soundfile(wild, 16_000, format="WAV", subtype="FLOAT"))).max() <= 1


def test_playlists_open_no_other_file_or_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.mp3").write_bytes(files()["mp3"])
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for script in (
            "ffconcat version 1.0\nfile private.mp3\n",
            playlist.format(tmp_path / "private.mp3"),
            playlist.format(f"http://127.0.0.1:{listener.getsockname()[1]}/a.mp3"),
        ):
            with pytest.raises(InvalidInput):
                read(script.encode())
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    kind=st.sampled_from(list(files())),
    edits=st.lists(st.tuples(st.integers(0, 120) | st.integers(-900, 5000), st.binary(max_size=4))),
    length=st.none() | st.integers(0, 6000),
)
def test_a_damaged_file_gives_bounded_audio_or_a_clear_refusal(kind, edits, length):
    data = bytearray(files()[kind])
    for at, replacement in edits:
        data[at : at + len(replacement)] = replacement
    try:
        audio = read(bytes(data[:length]), max_seconds=3)
    except InvalidInput:
        return
    assert 0 < len(audio) <= 3 * 16_000 + 1
    assert np.isfinite(audio).all()


async def in_pieces(samples):
    for piece in np.split(samples, [0, 1, 334, 9_935, 18_000]):
        yield piece


@pytest.mark.parametrize("file_format", [name for name in CONTAINERS if name != "pcm"])
@pytest.mark.parametrize("rate", [8_000, 24_000])
def test_written_files_read_back_whether_whole_or_streamed(file_format, rate):
    async def write():
        arguments = (file_format, real.compute(), rate)
        pieces = [piece async for piece in encode_stream(in_pieces(tone(24_000)), *arguments)]
        return pieces, await encode_whole(in_pieces(tone(24_000)), *arguments)

    pieces, whole = asyncio.run(write())
    assert len(pieces) > 1
    for audio in (read(b"".join(pieces)), read(whole)):
        assert_is_the_tone(audio[:17_000])
