"""Writes audio as a file of a common format, whole or while it is still being made."""

import io
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import av
import numpy as np

from antiphon.engine.audio import pcm
from antiphon.engine.audio.resample import Resampler
from antiphon.engine.compute import Compute

FileFormat = Literal["pcm", "wav", "flac", "mp3", "opus", "aac"]


@dataclass(frozen=True)
class Container:
    media_type: str
    muxer: str
    codec: str
    bit_rate: int = 0
    options: dict[str, str] = field(default_factory=dict)
    states_length: bool = False
    """Its header holds the length, which a stream has to leave open. Some readers mind."""


CONTAINERS: dict[FileFormat, Container] = {
    "pcm": Container("audio/pcm", "s16le", "pcm_s16le"),
    "wav": Container("audio/wav", "wav", "pcm_s16le", states_length=True),
    "flac": Container("audio/flac", "flac", "flac", states_length=True),
    "mp3": Container("audio/mpeg", "mp3", "libmp3lame", 64_000, {"id3v2_version": "0"}),
    "opus": Container("audio/ogg", "ogg", "libopus", 48_000, {"page_duration": "100000"}),
    "aac": Container("audio/aac", "adts", "aac", 48_000),
}


async def encode_stream(
    audio: AsyncIterable[pcm.Samples],
    file_format: FileFormat,
    compute: Compute,
    rate: int = pcm.OUTPUT_RATE,
) -> AsyncGenerator[bytes]:
    """24 kHz audio as a file at `rate`, each piece as soon as it exists."""
    pipe = _Pipe()
    with closing(_Writer(pipe, CONTAINERS[file_format], rate)) as writer:
        async for samples in audio:
            await compute.run_light(partial(writer.write, samples))
            if data := pipe.drain():
                yield data
    if data := pipe.drain():
        yield data


async def encode_whole(
    audio: AsyncIterable[pcm.Samples],
    file_format: FileFormat,
    compute: Compute,
    rate: int = pcm.OUTPUT_RATE,
) -> bytes:
    """24 kHz audio as a file at `rate`, with a finished header."""
    file = io.BytesIO()
    with closing(_Writer(file, CONTAINERS[file_format], rate)) as writer:
        async for samples in audio:
            await compute.run_light(partial(writer.write, samples))
    return file.getvalue()


class _Pipe:
    """Having no `seek`, it tells the muxer that it cannot go back to mend the header."""

    def __init__(self) -> None:
        self._data = b""

    def write(self, data: bytes) -> int:
        self._data += data
        return len(data)

    def drain(self) -> bytes:
        data = self._data
        self._data = b""
        return data


class _Writer:
    """Owns one encoder, and the bytes that it has made."""

    def __init__(self, file: Any, container: Container, rate: int) -> None:
        options = {"flush_packets": "1", "fflags": "+bitexact", **container.options}
        self._file = av.open(file, "w", container.muxer, container_options=options)
        self._track: Any = self._file.add_stream(
            container.codec, rate, layout="mono", bit_rate=container.bit_rate
        )
        self._resampler = Resampler(pcm.OUTPUT_RATE, rate)
        self._rate = rate
        self._written = 0

    def write(self, samples: pcm.Samples, last: bool = False) -> None:
        samples = self._resampler.push(samples, last)
        if last and not self._written and not len(samples):
            samples = pcm.silence(self._rate // 10)  # Most formats cannot hold nothing.
        if len(samples):
            levels = np.frombuffer(pcm.encode(samples), np.int16)
            frame = av.AudioFrame.from_ndarray(levels[None], "s16", "mono")
            frame.sample_rate = self._rate
            frame.pts = self._written
            self._written += len(samples)
            self._file.mux(self._track.encode(frame))

    def close(self) -> None:
        with self._file:
            self.write(pcm.silence(), last=True)
            self._file.mux(self._track.encode(None))
