"""Kokoro's back end on a tiny graph, and under the mark `large` on the real one."""

import asyncio
import itertools
import re
import shutil
import subprocess
import tarfile
from types import SimpleNamespace

import numpy as np
import pytest
import soxr

from antiphon.engine.asr.base import TranscribeOptions, recognize
from antiphon.engine.compute import at_once
from antiphon.engine.errors import SetupError, StageError
from antiphon.engine.loading import open_recognizer
from antiphon.engine.loading.inventory import models_of
from antiphon.engine.loading.registry import choose_backends
from antiphon.engine.runtime import hub
from antiphon.engine.settings import PARAKEET, EngineSettings
from antiphon.engine.settings.profiles import PROFILES
from antiphon.engine.tts.kokoro.files import KOKORO, RECIPE
from antiphon.engine.tts.kokoro.languages import LANGUAGES
from antiphon.engine.tts.kokoro.voice import open_backend
from antiphon.engine.tts.speech import SpeechOptions
from tests.engine import real
from tests.engine.fixtures.tiny_kokoro import write_tiny_kokoro

LEVELS = {"af_heart": 0.1, "am_mine": 0.15, "bf_emma": 0.2, "ef_dora": 0.3, "jf_alpha": 0.4}


def say(speaker, **options):
    async def read():
        return [chunk.audio async for chunk in speaker.speak("No.", SpeechOptions(**options))]

    return np.concatenate(asyncio.run(read()))


@pytest.fixture
def folder(tmp_path):
    return write_tiny_kokoro(tmp_path / "model", LEVELS)


@pytest.fixture
def load(folder, tmp_path):
    def load(source=folder, **more):
        settings = EngineSettings(tts=(str(source),), cache_dir=tmp_path / "cache", **more)
        return open_backend(settings, real.compute())

    return load


@pytest.fixture
def downloads(folder, monkeypatch):
    """Makes the tiny folder stand for the hub's repository, and lists what is asked of it."""
    asked = []

    def fetch(source, patterns):
        assert source == KOKORO
        asked.extend(patterns)
        return folder

    monkeypatch.setattr(hub, "fetch", fetch)
    return asked


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, "af_heart"),
        ({"voice": "alloy"}, "af_heart"),
        ({"voice": "am_mine"}, "am_mine"),
        ({"language": "en-GB"}, "bf_emma"),
        ({"language": "es"}, "ef_dora"),
        ({"voice": "jf_alpha"}, "af_heart"),
    ],
)
def test_the_voice_that_is_asked_for_goes_through_every_step(load, tmp_path, options, name):
    audio = say(load(), **options)
    assert np.abs(audio).max() == pytest.approx(2 * LEVELS[name], abs=0.001)
    assert len(list((tmp_path / "cache" / RECIPE).glob("*/step-*"))) == 3


@pytest.mark.parametrize("speed", [1, 2])
def test_words_are_timed_by_the_graphs_own_durations(load, speed):
    # After the opening pause, the first word has four signs with its space, and the second ten.
    chunks = real.chunks_of("See elephants now.", load(), speed=speed)
    starts = [word.start_s for chunk in chunks for word in chunk.words]
    phoneme_s = 0.1 / speed
    assert starts == pytest.approx([0, 5 * phoneme_s - 0.05, 15 * phoneme_s - 0.05], abs=0.001)


def test_a_clause_of_more_phonemes_than_the_graph_takes_is_spoken_whole(load):
    chunks = real.chunks_of(" ".join(["77777777777"] * 8), load(), speed=4)
    starts = [word.start_s for chunk in chunks for word in chunk.words]
    assert starts[-1] > 510 * 0.025
    assert np.diff(starts[1:]) == pytest.approx(starts[2] - starts[1], abs=0.1)


@pytest.mark.parametrize(
    ("letter", "espeak", "kokoro"),
    [
        ("a", "tʃˈɔɪs lˈɪɾəl bˈɜːd ɡˈoʊ", "ʧˈYs lˈɪTəl bˈɜɹd ɡˈO"),
        ("a", "aɪ sˈiːʲ ɚɹˈaɪv", "ˌI sˈi əɹˈIv"),
        ("b", "ðeə bˈɜːd ɡˈəʊ", "ðɛː bˈɜːd ɡˈQ"),
        ("i", "pˈitsːa", "pˈiʦːa"),
    ],
)
def test_phonemes_are_written_as_kokoro_learned_them(letter, espeak, kokoro):
    assert LANGUAGES[letter].respell(espeak) == kokoro


def test_each_voice_is_downloaded_once_when_it_is_first_needed(load, downloads, tmp_path):
    def present():
        settings = EngineSettings(tts=(KOKORO,), cache_dir=tmp_path / "cache")
        return [model.present for model in models_of(settings) if model.stage == "tts"]

    assert present() == [False, False]
    speaker = load(KOKORO)
    assert present() == [True, True]
    assert downloads == ["onnx/model_quantized.onnx", "tokenizer.json", "voices/af_heart.bin"]
    for each in (speaker, speaker, load(KOKORO)):
        say(each, language="es")
    assert downloads[3:] == ["voices/ef_dora.bin"]


def test_a_voice_that_cannot_be_had_is_named_and_the_others_go_on(load, downloads):
    with pytest.raises(SetupError, match=r"cannot get voices/af_sky\.bin"):
        load(KOKORO, voices=("af_sky",))
    speaker = load(KOKORO)
    with pytest.raises(StageError, match="voice af_sky cannot be loaded"):
        say(speaker, voice="af_sky")
    assert len(say(speaker))


def test_a_voice_that_is_not_offered_stops_the_start(load):
    with pytest.raises(SetupError, match="no voice 'jf_alpha', only af_heart, bf_emma, ef_dora"):
        load(voice="jf_alpha")


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("voices/af_heart.bin", "af_heart.bin is not a Kokoro voice"),
        ("onnx/model_quantized.onnx", "cannot prepare .* as a Kokoro model"),
        ("tokenizer.json", "cannot prepare .* as a Kokoro model"),
        ("voices", "has no Kokoro voices"),
        ("onnx", "has neither onnx/model_quantized.onnx nor"),
    ],
)
def test_a_broken_folder_stops_the_start(load, folder, file, cause):
    shutil.rmtree(folder / file, ignore_errors=True)
    (folder / file).write_text("junk")
    with pytest.raises(SetupError, match=cause):
        load()


@pytest.mark.parametrize(
    ("more", "backend"),
    [
        ({}, "kokoro"),
        ({"voice": "bf_emma"}, "kokoro"),
        ({"voice": "en_US-john-medium"}, "piper"),
        ({"voices": ("de_DE-thorsten-medium",)}, "piper"),
        ({"tts_backend": "piper"}, "piper"),
        ({"tts": ("Qwen/Qwen3-TTS-12Hz-1.7B-Base",)}, "qwen3"),
    ],
)
def test_cpu_large_speaks_with_kokoro_unless_told_otherwise(more, backend):
    settings = EngineSettings(**{**PROFILES["cpu-large"].settings, **more})
    assert choose_backends(settings).tts == backend


def test_a_folder_is_known_by_its_config(tmp_path_factory):
    folder = write_tiny_kokoro(tmp_path_factory.mktemp("speech"), {})
    assert choose_backends(EngineSettings(tts=(str(folder),))).tts == "kokoro"


@pytest.mark.parametrize(("job_s", "warned"), [(0.01, False), (0.5, True)])
def test_the_start_says_when_the_machine_is_too_slow(load, monkeypatch, caplog, job_s, warned):
    speaker = load()
    run, jobs = real.compute().run, []
    monkeypatch.setattr(real.compute(), "run", lambda *job: jobs.append(job) or run(*job))
    monkeypatch.setattr(speaker, "_clock", SimpleNamespace(now=lambda: len(jobs) * job_s))
    asyncio.run(speaker.warm_up())
    assert ("too slow for Kokoro, so try --tts-backend piper" in caplog.text) == warned


@pytest.fixture(scope="module")
def real_speaker(tmp_path_factory):
    """Not every mirror of the hub has the voices, so they come from the maker's npm package."""
    folder = tmp_path_factory.mktemp("kokoro")
    shutil.copytree(
        hub.fetch(KOKORO, ["*.json", "onnx/model_quantized.onnx"]), folder, dirs_exist_ok=True
    )
    subprocess.run(["npm", "pack", "--silent", "kokoro-js@1.2.1"], cwd=folder, check=True)
    with tarfile.open(folder / "kokoro-js-1.2.1.tgz") as package:
        for member in package:
            if member.name.startswith("package/voices/"):
                file = folder / "voices" / member.name.rpartition("/")[2]
                file.parent.mkdir(exist_ok=True)
                file.write_bytes(package.extractfile(member).read())
    settings = EngineSettings(tts=(str(folder),), cache_dir=folder / "cache")
    return open_backend(settings, real.compute())


@pytest.fixture(scope="module")
def parakeet():
    async def load():
        async with open_recognizer(EngineSettings(asr=PARAKEET), real.compute()) as recognizer:
            return recognizer

    return asyncio.run(load())


@pytest.mark.large
@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en-US", "I did not catch that, is there anything else I can do?"),
        ("en-GB", "There is a charge for parking after dark."),
        ("es", "Su reserva está confirmada para mañana."),
        ("fr", "Votre voiture est devant la maison."),
        ("it", "La sua camera è pronta per domani."),
        ("pt", "Muito obrigado por falar com a gente."),
    ],
)
def test_the_real_voices_are_understood(real_speaker, parakeet, language, text):
    chunks = real.chunks_of(text, real_speaker, language=language)
    audio = np.concatenate([chunk.audio for chunk in chunks])
    options = TranscribeOptions(language[:2])
    heard = recognize(parakeet, soxr.resample(audio, 24_000, 16_000), options, at_once)
    assert re.findall(r"\w+", asyncio.run(heard).text.lower()) == re.findall(r"\w+", text.lower())
    words = [word for chunk in chunks for word in chunk.words]
    assert all(a.start_s < b.start_s for a, b in itertools.pairwise(words))
    assert words[-1].end_s <= len(audio) / 24_000
