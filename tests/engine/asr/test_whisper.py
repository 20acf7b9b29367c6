"""The converted Whisper against its source, and decoding with a guess."""

import asyncio

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.engine.asr.base import TranscribeOptions, recognize
from antiphon.engine.asr.whisper import recognizer as whisper
from antiphon.engine.asr.whisper.greedy import GreedySearch
from antiphon.engine.asr.whisper.runtime import WhisperRuntime
from antiphon.engine.audio.mel import log_mel
from antiphon.engine.compute import at_once
from antiphon.engine.runtime import hub
from antiphon.engine.runtime.logits import softmax
from tests.doubles.virtual_time import InlineCompute
from tests.engine import real

pytestmark = pytest.mark.slow

SOURCE = "openai/whisper-base"
TEXT = "Please book a table for two people near the window at the back of the room."
END = 9


def search(truth, guess, limit=100):
    """Runs a model that writes `truth`, and nonsense once it has read anything else."""
    found, passes = GreedySearch(guess, END, limit), 0
    while not found.done:
        read = found.tokens + found.proposal()
        contexts = [read[:length] for length in range(len(found.tokens), len(read) + 1)]
        best = [[*truth, END][len(c)] if c == truth[: len(c)] else 8 for c in contexts]
        found.accept(3 * np.eye(END + 1, dtype="f")[best])
        passes += 1
    return found, passes


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.integers(0, 3)), st.lists(st.integers(0, 3)), st.integers(1, 50))
def test_no_guess_changes_the_tokens_or_their_probability(truth, guess, limit):
    (guessed, _), (plain, _) = search(truth, guess, limit), search(truth, [], limit)
    assert guessed.tokens == plain.tokens == truth[:limit]
    assert guessed.ended == (len(truth) < limit)
    assert guessed.log_probability == pytest.approx(plain.log_probability)


def test_a_guess_is_taken_up_again_after_its_mistake():
    truth = [0, 1, 2, 3, 4, 5, 6]
    assert search(truth, [])[1] == 8
    assert search(truth, truth)[1] == 1
    assert search(truth, [0, 1, 7, 3, 4, 5, 6])[1] == 3


@pytest.fixture(scope="module")
def speech():
    return soxr.resample(real.say(TEXT), 24_000, 16_000)


class CountingCompute(InlineCompute):
    jobs = 0

    async def run(self, job, due):
        self.jobs += 1
        return job()


def test_whisper_hears_the_same_with_any_guess_and_sooner_with_a_good_one(speech):
    compute = CountingCompute()
    recognizer = whisper.load_whisper(SOURCE, hub.default_cache_dir(), compute)

    def read(guess):
        compute.jobs, options = 0, TranscribeOptions("en", guess=guess)
        return asyncio.run(recognize(recognizer, speech, options, at_once)).text, compute.jobs

    text, plain_jobs = read("")
    assert "near the window" in text
    assert read("Please cancel <|endoftext|> a table for ten")[0] == text
    guessed, jobs = read(text.partition(" of the")[0] + "...")
    assert guessed == text and jobs < plain_jobs / 2


def test_the_converted_graphs_agree_with_transformers(speech):
    import torch
    from transformers import WhisperForConditionalGeneration, WhisperTokenizerFast

    real.recognizer()
    checkpoint = hub.fetch(SOURCE, whisper.CHECKPOINT_FILES)
    tokenizer = WhisperTokenizerFast.from_pretrained(checkpoint, language="en", task="transcribe")
    tokens = tokenizer(f" {TEXT}").input_ids[:-1]
    with torch.no_grad():
        reference = WhisperForConditionalGeneration.from_pretrained(checkpoint)(
            torch.from_numpy(log_mel(speech, 30)[None]), decoder_input_ids=torch.tensor([tokens])
        )
    wanted = reference.logits[0].softmax(-1).numpy()[3:]

    folder = hub.cache_entry(hub.default_cache_dir(), whisper.RECIPE, SOURCE)
    runtime = WhisperRuntime(folder, 80, threads=1)
    for audio, tolerance in (np.pad(speech, (0, 23 * 16_000)), 0.05), (speech, 0.1):
        decoder = runtime.listen(audio)
        # The second call rewinds over tokens that were wrong.
        logits = [*decoder.forward(0, [*tokens[:8], 1, 2])[:8], *decoder.forward(8, tokens[8:])]
        got = np.array([softmax(row) for row in logits[3:]])
        assert np.abs(got - wanted).sum(axis=1).mean() / 2 < tolerance
