"""Transcribes a whole recording, of any length, one stretch of speech at a time."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from antiphon.engine.asr.base import Recognizer, TranscribeOptions, clean_deltas, recognize
from antiphon.engine.asr.pauses import Scores, split_at_pauses
from antiphon.engine.asr.word_times import TimedWord, spread_over_sound, without_pauses
from antiphon.engine.audio.levels import levelled
from antiphon.engine.audio.pcm import INPUT_RATE, Samples
from antiphon.engine.audio.vad import FRAME, Vad
from antiphon.engine.compute import Compute, in_background

_FRAMES_PER_JOB = 96
_AUDIBLE = 0.03
"""The share of a chunk's loudest frame, about -30 dB, below which a frame is a pause."""


@dataclass(frozen=True)
class Passage:
    """Text heard between two times. The texts of a recording, joined, are its transcript."""

    text: str
    start_s: float
    end_s: float
    language: str | None
    confidence: float
    words: tuple[TimedWord, ...] = ()
    """Filled if `word_times` was asked for. Timed from the start of the recording."""
    words_estimated: bool = False
    """The recognizer gave no times, so the words share the sound by their length."""


async def transcribe_recording(
    audio: Samples,
    recognizer: Recognizer,
    vad: Vad,
    compute: Compute,
    options: TranscribeOptions | None = None,
) -> AsyncGenerator[Passage]:
    """Deltas for 16 kHz audio, none empty, each with the times of the chunk that it came from.

    With `word_times`, each chunk comes whole.
    """
    options = options or TranscribeOptions()
    recognizer.check(options)
    previous = ""
    audio = await compute.run(partial(_conditioned, audio), in_background)
    speech, loudness = await _listen(audio, vad, compute)
    for first, last in split_at_pauses(speech, loudness):
        start = first * FRAME
        end = min(last * FRAME, len(audio))
        times = start / INPUT_RATE, end / INPUT_RATE
        in_context = replace(options, previous=previous)
        if options.word_times:
            heard = await recognize(recognizer, audio[start:end], in_context, in_background)
            if heard.text:
                text = _separator(previous, heard.text) + heard.text
                previous += text
                passage = Passage(text, *times, heard.language, heard.confidence)
                yield _with_words(passage, heard.words, loudness[first:last])
            continue
        opening = True
        space = ""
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


def _with_words(passage: Passage, words: Sequence[TimedWord], loudness: Scores) -> Passage:
    audible = loudness > _AUDIBLE * loudness.max()
    timed = without_pauses(words or spread_over_sound(passage.text, audible), audible)
    # The last frame is padded, and so may end after the audio.
    length_s = passage.end_s - passage.start_s
    timed = [TimedWord(w.text, min(w.start_s, length_s), min(w.end_s, length_s)) for w in timed]
    placed = tuple(word.later_by(passage.start_s) for word in timed)
    return replace(passage, words=placed, words_estimated=not words)


def _conditioned(audio: Samples) -> Samples:
    """Without an offset, and at a usual level. A sample of the samples shows the offset."""
    return levelled(audio - np.median(audio[::37])) if len(audio) else audio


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
