import logging
from types import SimpleNamespace

import pytest

from antiphon.engine.errors import SetupError
from antiphon.engine.loading import machine
from antiphon.engine.settings import PARAKEET, WHISPER, EngineSettings


@pytest.fixture
def choose(monkeypatch, caplog):
    caplog.set_level(logging.INFO)

    def choose(cores, gigabytes=16, fetch=lambda *_: None, **settings):
        memory = SimpleNamespace(total=gigabytes * 10**9)
        monkeypatch.setattr(machine, "usable_cores", lambda: cores)
        monkeypatch.setattr(machine.psutil, "virtual_memory", lambda: memory)
        monkeypatch.setattr(machine, "converted_parakeet", fetch)
        return machine.with_best_recognizer(EngineSettings(**settings)).asr

    return choose


def test_the_machine_decides_and_the_log_names_the_flag(choose, caplog):
    assert choose(4, 8) == PARAKEET
    assert f"--asr {WHISPER}" in caplog.text
    assert choose(2) == choose(8, 4) == choose(8, threads=2) == WHISPER
    assert f"--asr {PARAKEET}" in caplog.text


@pytest.mark.parametrize(
    "settings", [{"asr": WHISPER}, {"asr_backend": "whisper"}, {"asr_url": "http://localhost:1"}]
)
def test_a_choice_that_was_made_stands(choose, settings):
    assert choose(8, **settings) == WHISPER


def test_a_machine_that_cannot_fetch_parakeet_keeps_whisper_and_says_why(choose, caplog):
    def offline(*_):
        raise SetupError("no network")

    assert choose(8, fetch=offline) == WHISPER
    assert "after all: no network" in caplog.text
