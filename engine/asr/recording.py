"""Transcribes a whole recording, of any length, one stretch of speech at a time."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from antiphon.engine.asr.base import Recognizer, TranscribeOptions, clean_deltas
from antiphon.engine.asr.pauses import Scores, split_at_pauses
from antiphon.engine.audio.pcm import INPUT_RATE, Samples
from antiphon.engine.audio.vad import FRAME, Vad
from antiphon.engine.compute import Compute, in_background

_FRAMES_PER_JOB = 96


@dataclass(frozen=True)
class Passage:
    """Text heard between two times. The texts of a recording, joined, are its transcript."""

    text: str
    start_s: float
    end_s: float
    language: str | None
    confidence: float


async def transcribe_recording(
    audio: Samples,
    recognizer: Recognizer,
    vad: Vad,
    compute: Compute,
    options: TranscribeOptions | None = None,
) -> AsyncGenerator[Passage]:
    """Deltas for 16 kHz audio, none empty, each with the times of the chunk that it came from."""
    options = options or TranscribeOptions()
    recognizer.check(options)
    previous = ""
    for first, last in split_at_pauses(*await _listen(audio, vad, compute)):
        start = first * FRAME
        end = min(last * FRAME, len(audio))
        opening = True
        space = ""
        in_context = replace(options, previous=previous)
        deltas = clean_deltas(recognizer, audio[start:end], in_context, in_background)
        async with aclosing(deltas):
            async for delta in deltas:
                # White space waits for the next word, so that chunks never meet in two spaces.
                text = space + delta.text
                space = text[len(text.rstrip()) :]
                text = text.rstrip()
                if not text:
                    continue
                if opening:
                    text = _separator(previous, text.lstrip()) + text.lstrip()
                previous = previous + text
                opening = False
                times = start / INPUT_RATE, end / INPUT_RATE
                yield Passage(text, *times, delta.language, delta.confidence)


def merge_deltas(deltas: Iterable[Passage]) -> list[Passage]:
    """One passage for each chunk."""
    passages: list[Passage] = []
    for delta in deltas:
        same_chunk = passages and passages[-1].start_s == delta.start_s
        passages.append(
            replace(delta, text=passages.pop().text + delta.text) if same_chunk else delta
        )
    return passages


async def _listen(audio: Samples, vad: Vad, compute: Compute) -> tuple[Scores, Scores]:
    """Each frame's chance of being speech, and its loudness."""
    stream = vad.open()
    speech: list[float] = []
    loudness: list[float] = []
    for start in range(0, len(audio), FRAME * _FRAMES_PER_JOB):
        block = audio[start : start + FRAME * _FRAMES_PER_JOB]
        frames = np.pad(block, (0, -len(block) % FRAME)).reshape(-1, FRAME)
        speech += await compute.run(partial(stream.score, frames), in_background)
        loudness += frames.std(axis=1).tolist()
    return np.array(speech, np.float32), np.array(loudness, np.float32)


def _separator(before: str, after: str) -> str:
    return "" if not before or (_unspaced(before[-1]) and _unspaced(after[0])) else " "


def _unspaced(character: str) -> bool:
    """Chinese and Japanese, with their punctuation."""
    return "\u3000" <= character <= "\u9fff" or "\uff00" <= character <= "\uff9f"
