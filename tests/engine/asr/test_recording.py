"""Whole recordings: where they are cut, and how the pieces' texts are joined."""

import asyncio
import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.engine.asr.base import Recognition
from antiphon.engine.asr.pauses import split_at_pauses
from antiphon.engine.asr.qwen3.header import Qwen3Header
from antiphon.engine.asr.recording import Passage, merge_deltas, transcribe_recording
from antiphon.engine.asr.subtitles import to_srt, to_vtt
from antiphon.engine.audio.resample import resample
from antiphon.engine.audio.vad import FRAME_S, SileroVad
from tests.engine import real


class ScriptedRecognizer:
    post_processor = Qwen3Header

    def __init__(self, chunks):
        self.chunks = list(chunks)

    def check(self, options):
        pass

    async def decode(self, audio, options, due):
        for text in self.chunks.pop(0):
            yield Recognition(text)


class LoudnessVad:
    def open(self):
        return self

    def score(self, frames):
        return [float(np.abs(frame).max() > 0.1) for frame in frames]


def transcribe(audio, recognizer, vad):
    async def read():
        return [d async for d in transcribe_recording(audio, recognizer, vad, real.compute())]

    return asyncio.run(read())


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from([0, 0.4, 0.9]), st.integers(1, 60) | st.integers(1, 2500)))
)
def test_chunks_are_ordered_bounded_and_hold_all_speech_once(stretches):
    speech = np.float32([score for score, frames in stretches for _ in range(frames)])
    chunks = list(split_at_pauses(speech, np.ones_like(speech)))
    assert all(before[1] <= after[0] for before, after in itertools.pairwise(chunks))
    assert all(0 < (end - start) * FRAME_S <= 24 for start, end in chunks)
    found = [int((speech[start:end] > 0.5).sum()) for start, end in chunks]
    assert all(found)
    assert sum(found) == (speech > 0.5).sum()


def test_the_cut_falls_in_the_longest_pause_or_else_at_the_softest_moment():
    speech, loudness = np.ones(1000, np.float32), np.ones(1000, np.float32)
    loudness[400] = loudness[600:603] = 0
    assert list(split_at_pauses(speech, loudness)) == [(0, 601), (601, 1000)]
    speech[150:154] = speech[250:260] = speech[330:333] = 0
    assert next(split_at_pauses(speech, loudness)) == (0, 255)


def test_each_chunk_gets_a_fresh_cleaner_and_one_separator_before_its_first_text():
    recognizer = ScriptedRecognizer(
        [
            ["language None<asr_text>"],
            ["lang", "uage English<asr", "_text>", " One", " two. "],
            ["language None<asr_text>", " "],
            [" language English", "<asr_text>", "Three", "."],
            ["language Chinese<asr_text>你好。"],
            ["language Chinese<asr_text>再见"],
            ["language"],
        ]
    )
    bursts = np.tile(np.repeat(np.float32([0.5, 0, 0]), 16_000), 7)
    deltas = transcribe(bursts, recognizer, LoudnessVad())
    texts = ["One", " two.", " Three", ".", " 你好。", "再见", " language"]
    assert [delta.text for delta in deltas] == texts
    first = merge_deltas(deltas)[0]
    assert (first.text, first.language) == ("One two.", "English")
    assert (first.start_s, first.end_s) == pytest.approx((3, 4), abs=0.4)


@pytest.mark.parametrize("level", [0, 0.05])
def test_silence_and_noise_never_reach_the_recognizer(level):
    noise = np.float32(np.random.default_rng(0).normal(0, level, 20 * 16_000))
    assert transcribe(noise, ScriptedRecognizer([["Thank you."]] * 9), SileroVad()) == []


@pytest.mark.slow
def test_every_part_of_a_long_recording_is_heard_once():
    filler = real.say("We walked along the river and talked about the weather for a while.")
    markers = ["elephant", "hospital", "umbrella", "computer", "mountain", "chocolate", "library"]
    parts = [[real.say(f"The next word is {marker}."), filler] for marker in markers]
    audio = resample(np.concatenate(list(itertools.chain(*parts))), 24_000, 16_000)
    assert len(audio) > 35 * 16_000
    text = "".join(delta.text for delta in transcribe(audio, real.recognizer(), SileroVad()))
    assert re.findall("|".join(markers), text.lower()) == markers


def test_subtitles_keep_text_from_being_taken_for_markup():
    passages = [Passage(" a <b> -->\n\nc", 59.9996, 3661.5, "en", 1)]
    assert to_srt(passages) == "1\n00:01:00,000 --> 01:01:01,500\na <b> -> c\n\n"
    assert to_vtt(passages) == "WEBVTT\n\n00:01:00.000 --> 01:01:01.500\na &lt;b&gt; --&gt; c\n\n"
