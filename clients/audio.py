"""Audio as mono float32 arrays: from files, to files, on the wire and in real time."""

import asyncio
import base64
import time
from collections.abc import AsyncIterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from antiphon.clients.errors import AudioError

Samples = NDArray[np.float32]

INPUT_RATE = 16_000
OUTPUT_RATE = 24_000

_FRAME_S = 0.01
_AUDIBLE_RMS = 10 ** (-45 / 20)
_SPEECH_RANGE = 10 ** (-28 / 20)
_BURST_GAP_S = 0.15
_BURST_SHARE = 0.005


def read_audio(path: str | Path, rate: int = INPUT_RATE) -> Samples:
    """Any audio file, mixed down to mono and converted to `rate`."""
    try:
        with open(path, "rb") as file:
            try:
                channels, file_rate = soundfile.read(file, dtype="float32", always_2d=True)
                samples = channels.mean(axis=1)
            except soundfile.LibsndfileError:
                samples, file_rate = _decode_with_ffmpeg(path, rate), rate
    except OSError as error:
        raise AudioError(f"cannot read {path}: {error.strerror or error}") from error
    converted = resample(np.nan_to_num(samples, posinf=1, neginf=-1), file_rate, rate)
    if not len(converted):
        raise AudioError(f"cannot read {path}: it holds no audio")
    return converted


def _decode_with_ffmpeg(path: str | Path, rate: int) -> Samples:
    import av  # Slow to load, and needed only for M4A, WebM and the like.

    to_mono = av.AudioResampler(format="flt", layout="mono", rate=rate)
    try:
        with open(path, "rb") as file, av.open(file, "r") as container:
            decoded = container.decode(audio=0)
            frames = [mono for frame in decoded for mono in to_mono.resample(frame)]
        frames += to_mono.resample(None)
    except (av.FFmpegError, IndexError, OSError, ValueError) as error:
        raise AudioError(f"cannot read {path}: not audio in any known format") from error
    return join([frame.to_ndarray()[0].astype(np.float32) for frame in frames])


def write_wav(path: str | Path, samples: Samples, rate: int = OUTPUT_RATE) -> None:
    """16-bit WAV. A second axis holds channels."""
    try:
        with open(path, "wb") as file:
            soundfile.write(file, np.clip(samples, -1, 1), rate, "PCM_16", format="WAV")
    except OSError as error:
        raise AudioError(f"cannot write {path}: {error.strerror or error}") from error


def resample(samples: Samples, source_rate: int, target_rate: int) -> Samples:
    if source_rate == target_rate:
        return samples
    converted: Samples = soxr.resample(samples, source_rate, target_rate)
    return converted


def join(pieces: list[Samples]) -> Samples:
    return np.concatenate([np.zeros(0, np.float32), *pieces])


def from_pcm16(data: bytes) -> Samples:
    return np.frombuffer(data, "<i2").astype(np.float32) / np.float32(32768)


def to_base64(samples: Samples) -> str:
    pcm = np.clip(np.round(samples * 32768), -32768, 32767).astype("<i2")
    return base64.b64encode(pcm.tobytes()).decode()


async def paced_chunks(
    samples: Samples, rate: int = INPUT_RATE, chunk_ms: int = 200
) -> AsyncIterator[Samples]:
    """Yields each chunk at the moment a microphone would have captured its last sample."""
    started, size = time.monotonic(), rate * chunk_ms // 1000
    for offset in range(0, len(samples), size):
        chunk = samples[offset : offset + size]
        await asyncio.sleep(started + (offset + len(chunk)) / rate - time.monotonic())
        yield chunk


def audible_times(samples: Samples, rate: int) -> NDArray[np.float64]:
    """Where each 10 ms frame that a listener would hear begins, in seconds."""
    frames = np.flatnonzero(_frame_levels(samples, rate) > _AUDIBLE_RMS)
    return frames.astype(np.float64) * _FRAME_S


def speech_span(samples: Samples, rate: int) -> tuple[float, float] | None:
    """From a recording's first sound to its last, in seconds. None if nothing stands out."""
    levels = _frame_levels(samples, rate)
    if not len(levels):
        return None
    # Judged against the recording's own peak and room noise, so its gain does not matter.
    peak, room = float(levels.max()), float(np.percentile(levels, 10))
    threshold = max(peak * _SPEECH_RANGE, min(room * 3, peak / 3), 1e-4)
    loud = np.flatnonzero(levels > threshold)
    if not len(loud):
        return None
    # A click or a breath that stands apart from the speech is not part of it.
    bursts = np.split(loud, np.flatnonzero(np.diff(loud) * _FRAME_S > _BURST_GAP_S) + 1)
    energies = [float(np.square(levels[burst]).sum()) for burst in bursts]
    least = max(energies) * _BURST_SHARE
    kept = [burst for burst, energy in zip(bursts, energies, strict=True) if energy >= least]
    return float(kept[0][0] * _FRAME_S), float((kept[-1][-1] + 1) * _FRAME_S)


def _frame_levels(samples: Samples, rate: int) -> Samples:
    size = round(rate * _FRAME_S)
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    levels: Samples = frames.std(axis=1)
    return levels
