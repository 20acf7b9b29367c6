"""The GPU benchmark, on tiny models and the CPU. No figure is judged here."""

import re
import subprocess
import sys

import pytest

from antiphon.engine.workers.environments import MOSHI, QWEN3_TTS
from benchmarks.gpu.checkout import ROOT
from benchmarks.gpu.stage import Stage
from tests.engine.conftest import ENVIRONMENTS

pytestmark = [pytest.mark.slow, pytest.mark.long(default_models=False)]

LINES = {
    "llm": ["engine", "served", "transformers", "served, plain"],
    "asr": ["served", "transformers"],
    "tts": ["engine", "qwen-tts"],
    "moshi": ["worker", "moshi"],
}


def benchmark(*flags):
    command = [sys.executable, "-m", "benchmarks.gpu", "--tiny", "--device", "cpu", *flags]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_every_line_that_needs_no_cuda_runs_without_a_hub(tmp_path, monkeypatch):
    for environment in (QWEN3_TTS, MOSHI):
        environment.install(ENVIRONMENTS, share_torch=True)
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    done = benchmark("--streams", "3", "--patience", "3")
    assert done.returncode == 0, done.stdout + done.stderr
    for stage, lines in LINES.items():
        for line in lines:
            assert re.search(rf"^{stage} +{line} +3 streams .* of bound$", done.stdout, re.M)
    assert re.search(r"^calls +reply time +3 calls .* of 3 turns$", done.stdout, re.M)
    assert re.findall("skipped.*|left out", done.stdout) == ["skipped: needs CUDA"]


def test_a_stage_that_fails_does_not_hide_the_next_and_a_missing_package_is_named(tmp_path):
    pythons = "--tts-python", tmp_path / "absent", "--moshi-python", sys.executable
    done = benchmark("--stages", "tts", "moshi", *pythons)
    assert done.returncode == 1 and done.stderr.endswith("had a failure: tts\n")
    assert re.search(r"^tts +FAILED.*\nmoshi .* lacks the package moshi$", done.stdout)


def test_a_stage_is_stopped_at_its_time_limit():
    done = benchmark("--stages", "llm", "asr", "--patience", "0.001")
    assert re.findall(r"^(\w+) +FAILED: stopped", done.stdout, re.M) == ["llm", "asr"]


def test_a_line_that_fails_does_not_end_its_stage(tmp_path, capsys):
    stage = Stage("llm", "cpu", True, [1], None, sys.executable, tmp_path)
    with stage.attempt("engine"):
        raise MemoryError("full")
    assert stage.failed and "FAILED: MemoryError: full" in capsys.readouterr().out
