"""Reads audio files that anyone may have sent: of any common format, damaged, or hostile."""

import math
from array import array
from collections.abc import Iterator
from typing import BinaryIO

import av
import numpy as np
import soundfile

from antiphon.engine.audio.pcm import INPUT_RATE, Samples, silence
from antiphon.engine.audio.resample import Resampler
from antiphon.engine.compute import Compute, in_background
from antiphon.engine.errors import InvalidInput

Block = tuple[Samples, int]
"""Mono samples and their rate."""

_RATES = range(4_000, 768_001)
_SAMPLES_PER_JOB = 1 << 17
_BAD_PACKETS_FORGIVEN = 3
_LIBSNDFILE_SIGNATURES = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"fLaC", b"NIST")
# Left to itself, ffmpeg follows playlists and concat scripts to other files and to URLs.
_FFMPEG_OPTIONS = {
    "format_whitelist": "aac,aiff,amr,asf,au,avi,caf,flac,matroska,mov,mp3,mpeg,mpegts,ogg,w64,wav",
    "protocol_whitelist": "none",
}


async def read_audio(
    file: BinaryIO, compute: Compute, rate: int = INPUT_RATE, max_seconds: float = math.inf
) -> Samples:
    """A seekable file's first audio track, as mono at `rate`. Raises InvalidInput."""
    file.seek(0)
    signature = file.read(4)
    if not signature:
        raise InvalidInput("the file is empty")

    async def collect(blocks: Iterator[Block]) -> Samples:
        file.seek(0)
        converted = _convert(blocks, rate, max_seconds)
        samples = array("f")  # Grows in place, where joining blocks would need twice the memory.
        while (
            block := await compute.run(lambda: next(converted, None), in_background)
        ) is not None:
            samples.frombytes(block.tobytes())
        return np.frombuffer(samples, np.float32)

    if signature in _LIBSNDFILE_SIGNATURES:
        try:
            if len(audio := await collect(_libsndfile_blocks(file, max_seconds))):
                return audio
        except soundfile.SoundFileError:
            pass  # ffmpeg knows more codecs, and copes with a header that was never finished.
    try:
        audio = await collect(_ffmpeg_blocks(file))
    except InvalidInput:
        raise
    except (av.FFmpegError, OSError, ValueError, OverflowError) as error:
        raise InvalidInput(
            "the file is damaged or is not in a supported audio format "
            "(WAV, FLAC, MP3, Ogg, WebM, M4A, AAC, AIFF, AMR)"
        ) from error
    if not len(audio):
        raise InvalidInput("the file holds no audio samples")
    return audio


def _convert(blocks: Iterator[Block], rate: int, max_seconds: float) -> Iterator[Samples]:
    """Counts time before resampling, since a header's length cannot be trusted."""
    resampler = Resampler(rate, rate)
    current_rate = rate
    seconds = 0.0
    for samples, source_rate in blocks:
        if source_rate not in _RATES:
            raise InvalidInput(f"the sample rate of {source_rate} Hz is not between 4 and 768 kHz")
        seconds += len(samples) / source_rate
        _check_length(seconds, max_seconds)
        if source_rate != current_rate:
            yield resampler.flush()
            resampler = Resampler(source_rate, rate)
            current_rate = source_rate
        yield resampler.push(samples)
    tail = resampler.flush()
    # A file too short to fill one sample at the new rate is still not an empty file.
    yield silence(1) if 0 < seconds * rate < 1 and not len(tail) else tail


def _check_length(seconds: float, max_seconds: float) -> None:
    if seconds > max_seconds:
        raise InvalidInput(f"the audio is longer than the limit of {max_seconds:g} seconds")


def _mono(channels: Samples) -> Samples:
    mixed: Samples = np.nan_to_num(channels).clip(-1, 1).mean(axis=0)
    return mixed


def _libsndfile_blocks(file: BinaryIO, max_seconds: float) -> Iterator[Block]:
    with soundfile.SoundFile(_Unfailing(file)) as sound:
        if sound.frames >= 2**62:
            return  # Of unknown length, as a FLAC stream is.
        _check_length(sound.frames / sound.samplerate, max_seconds)
        size = _SAMPLES_PER_JOB // sound.channels
        while len(block := sound.read(size, "float32", always_2d=True)):
            yield _mono(block.T), sound.samplerate


def _ffmpeg_blocks(file: BinaryIO) -> Iterator[Block]:
    frames: list[Samples] = []
    rate = 0
    size = 0
    for samples, frame_rate in _ffmpeg_frames(file):
        if frames and (frame_rate != rate or size >= _SAMPLES_PER_JOB):
            yield np.concatenate(frames), rate
            frames = []
            size = 0
        frames.append(samples)
        rate = frame_rate
        size = size + len(samples)
    if frames:
        yield np.concatenate(frames), rate


def _ffmpeg_frames(file: BinaryIO) -> Iterator[Block]:
    source = _Unfailing(file)
    with av.open(source, "r", container_options=_FFMPEG_OPTIONS, metadata_errors="ignore") as media:
        if not media.streams.audio:
            raise InvalidInput("the file has no audio track")
        bad_packets = 0
        shape = None
        to_float = av.AudioResampler("flt")
        for packet in media.demux(media.streams.audio[0]):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                # A recording that was cut off ends in half a packet.
                bad_packets += 1
                if bad_packets > _BAD_PACKETS_FORGIVEN:
                    raise
                continue
            for frame in frames:
                if shape != (shape := (frame.format.name, frame.layout.name, frame.sample_rate)):
                    to_float = av.AudioResampler("flt")
                for packed in to_float.resample(frame):
                    samples = np.asarray(packed.to_ndarray(), np.float32)
                    yield _mono(samples.reshape(-1, frame.layout.nb_channels).T), frame.sample_rate


class _Unfailing:
    """A file as C libraries expect one: a bad seek is ignored, and it has no name to go by."""

    def __init__(self, file: BinaryIO) -> None:
        self.read = file.read
        self.tell = file.tell
        self._seek = file.seek

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            return self.tell()
