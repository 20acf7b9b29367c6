"""The converted Parakeet against its source, on random weights and on the real ones."""

import asyncio
import json
from dataclasses import replace

import numpy as np
import pytest
import soxr
import torch
from transformers.audio_utils import mel_filter_bank

from antiphon.engine.asr import parakeet
from antiphon.engine.asr.base import TranscribeOptions, recognize
from antiphon.engine.asr.parakeet.convert import convert
from antiphon.engine.asr.parakeet.runtime import OnnxDecoder, OnnxEncoder
from antiphon.engine.asr.parakeet.torch_encoder import TorchEncoder
from antiphon.engine.audio.mel import standardized_log_mel
from antiphon.engine.compute import at_once
from antiphon.engine.errors import SetupError
from antiphon.engine.loading import open_recognizer
from antiphon.engine.runtime import hub
from antiphon.engine.settings import PARAKEET, EngineSettings
from tests.doubles.virtual_time import InlineCompute
from tests.engine import real
from tests.engine.fixtures.tiny_parakeet import PIECES, make_parakeet

NOISE = np.random.default_rng(0).normal(0, 0.1, 30 * 16_000).astype("f")


def error(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "biases"])
def tiny(request, tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("converted")
    model = make_parakeet(source, request.param)
    convert(source, target, with_encoder=True)
    return model, source, target


def test_the_spectrogram_is_the_one_that_the_model_was_trained_on():
    audio = torch.tensor(NOISE[:20_000] * np.linspace(0, 1, 20_000, dtype="f"))
    emphasized = torch.cat([audio[:1], audio[1:] - 0.97 * audio[:-1]])
    window = torch.hann_window(400, periodic=False)
    spectrum = torch.stft(
        emphasized, 512, 160, 400, window, pad_mode="constant", return_complex=True
    )
    filters = mel_filter_bank(257, 128, 0, 8000, 16_000, norm="slaney", mel_scale="slaney")
    mel = np.log(spectrum.abs().numpy().T[:125] ** 2 @ filters + 2**-24)
    wanted = (mel - mel.mean(axis=0)) / mel.std(axis=0, ddof=1)
    assert error(standardized_log_mel(audio.numpy(), 128), wanted) < 1e-3


@pytest.mark.parametrize("seconds", [0.16, 1.234, 30])
def test_both_encoders_agree(tiny, seconds):
    _, source, target = tiny
    mel = standardized_log_mel(NOISE[: round(seconds * 16_000)], 128)
    assert error(OnnxEncoder(target, 1)(mel), TorchEncoder(source, "cpu", 1)(mel)) < 0.04


def test_the_decoder_scores_as_its_source_does(tiny):
    model, _, target = tiny
    decoder = OnnxDecoder(target, json.loads((target / "config.json").read_text()))
    tokens, frame, prediction = [len(PIECES), 7, 30, 7], NOISE[:128], None
    for token in tokens:
        prediction = decoder.predict(token, prediction)
    with torch.inference_mode():
        wanted = model.joint(model.decoder(torch.tensor([tokens]))[0, -1], torch.tensor(frame))
    assert error(decoder.join(frame, prediction), wanted.numpy()) < 0.02


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_folder_is_converted_and_gives_timed_words_in_the_right_script(tmp_path):
    make_parakeet(tmp_path)
    cache = tmp_path / "cache"
    cache.mkdir()
    real.recognizer()
    recipe = parakeet.whisper.RECIPE
    (cache / recipe).symlink_to(hub.default_cache_dir() / recipe)
    settings = EngineSettings(asr=str(tmp_path), cache_dir=cache)
    async with open_recognizer(settings, InlineCompute()) as recognizer:
        options = TranscribeOptions("en-GB", word_times=True)
        english = await recognize(recognizer, NOISE[:48_000], options, at_once)
        russian = await recognize(
            recognizer, NOISE[:48_000], replace(options, language="ru"), at_once
        )
        nothing = await recognizer.parakeet.recognize(NOISE[:0], TranscribeOptions("en"), at_once)
    assert english.text.isascii() and "<" not in english.text
    assert "".join(word.text for word in english.words).strip() == english.text != ""
    assert all(0 <= word.start_s <= word.end_s <= 3 for word in english.words)
    assert set(russian.text) <= set("ж .")
    assert nothing.language == "en"


@pytest.mark.slow
def test_another_kind_of_model_is_refused_by_name(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "parakeet_ctc"}')
    with pytest.raises(SetupError, match="'parakeet_ctc', not 'parakeet_tdt'"):
        parakeet.load_parakeet(str(tmp_path), tmp_path / "cache", InlineCompute())


@pytest.fixture(scope="module")
def hear():
    recognizer = parakeet.open_backend(EngineSettings(asr=PARAKEET), real.compute())

    def hear(text, **options):
        audio = soxr.resample(soxr.resample(real.say(text), 24_000, 8000), 8000, 16_000)
        audio = np.pad(audio, (6400, 1600))
        return asyncio.run(recognize(recognizer, audio, TranscribeOptions(**options), at_once))

    return hear


@pytest.mark.large
def test_real_weights_hear_a_sentence_with_its_language_and_times(hear):
    heard = hear("Please book it for two people near the window.", word_times=True)
    assert heard.text == "Please book it for two people near the window."
    assert (heard.language, heard.confidence > 0.8**2) == ("en", True)
    starts = [word.start_s for word in heard.words]
    assert starts == sorted(starts) and 0.2 < starts[0] < 0.6


@pytest.mark.large
def test_real_weights_keep_a_run_of_zeros(hear):
    text = hear("four zero zero zero zero zero zero seven", language="en").text
    assert text.rstrip(".") == "40000007"


@pytest.mark.large
def test_real_weights_take_a_hint_only_where_it_fits(hear):
    said = "My name is Kathryn Whitaker, and I need a double room."
    hints = ("Kathryn", "Whitaker", "single", "Dublin")
    assert "Kathryn Whitaker" not in hear(said, language="en").text
    assert hear(said, language="en", hints=hints).text.replace(",", "") == said.replace(",", "")


@pytest.mark.large
def test_the_torch_encoder_hears_what_the_converted_one_does():
    text = "The last train leaves from the station at noon."
    speech = soxr.resample(real.say(text), 24_000, 16_000)
    folder = parakeet.converted_parakeet(PARAKEET, hub.default_cache_dir(), "cpu")
    source = TorchEncoder(hub.fetch(PARAKEET, parakeet.CHECKPOINT_FILES), "cpu", 2)
    for encoder in (source, OnnxEncoder(folder, 2)):
        model = parakeet.Parakeet(folder, encoder, real.compute())
        assert asyncio.run(model.recognize(speech, TranscribeOptions("en"), at_once)).text == text
