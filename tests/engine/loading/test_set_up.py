"""Profiles, `antiphon models`, and a user's own back end."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from antiphon.cli.main import main
from antiphon.cli.options import load_settings
from antiphon.engine.duplex.units.adapter import NativeDuplex
from antiphon.engine.errors import SetupError
from antiphon.engine.loading import open_stages
from antiphon.engine.loading.inventory import worker_pythons
from antiphon.engine.loading.registry import Backends, choose_backends
from antiphon.engine.settings import EngineSettings
from antiphon.engine.workers.environments import Environment
from antiphon.realtime.settings import ServerSettings
from tests.e2e.calls import PATIENT, client_of, spoken_turn
from tests.server_process import server_process

DOCS = Path(__file__).parents[3] / "docs" / "api.md"


@pytest.mark.parametrize("source", ["flag", "variable", "file"])
def test_a_profile_comes_from_any_source_and_loses_to_any_setting(source, tmp_path, monkeypatch):
    file = tmp_path / "antiphon.toml"
    file.write_text('device = "cpu"\n' + ('profile = "qwen"' if source == "file" else ""))
    monkeypatch.setenv("ANTIPHON_LLM", "my/model")
    if source == "variable":
        monkeypatch.setenv("ANTIPHON_PROFILE", "qwen")
    flags = {"config": file, "profile": "qwen" if source == "flag" else None}
    settings = load_settings(ServerSettings, flags)
    assert (settings.device, settings.llm) == ("cpu", "my/model")
    assert choose_backends(settings) == Backends("qwen3", "onnx", "qwen3", "cascade")


def test_the_gpu_profile_needs_no_worker_and_runs_its_chat_model_on_torch():
    chosen = choose_backends(EngineSettings(profile="gpu"))
    assert chosen == Backends("parakeet", "torch", "piper", "cascade")


def test_a_call_ends_with_moshis_window_unless_the_operator_says_otherwise():
    assert ServerSettings().max_call_s is None
    assert ServerSettings(profile="personaplex").max_call_s == 240
    assert ServerSettings(duplex_backend="moshi").max_call_s == 240
    assert ServerSettings(profile="moshi", max_call_s=900).max_call_s == 900
    assert ServerSettings(profile="moshi", duplex_backend="cascade").max_call_s is None


def test_the_released_name_of_the_qwen3_tts_environment_still_installs_it(tmp_path, monkeypatch):
    installed = []
    monkeypatch.setattr(Environment, "install", lambda self, *_: installed.append(self.name))
    arguments = ["models", "install", "qwen3-tts-fast", "--cache-dir", str(tmp_path)]
    assert CliRunner().invoke(main, arguments).exit_code == 0 and installed == ["qwen3-tts"]


def test_an_environment_that_was_built_as_qwen3_tts_fast_serves_until_it_is_replaced(tmp_path):
    def built(name, recipe):
        python = tmp_path / "envs" / name / "bin" / "python"
        python.parent.mkdir(parents=True)
        python.touch()
        (python.parents[1] / "recipe.txt").write_text("\n".join(recipe.split()))
        return [str(python)]

    settings = EngineSettings(profile="qwen", cache_dir=tmp_path)
    needs = "einops librosa onnxruntime psutil soundfile sox"
    fork = "faster-qwen3-tts==0.5.4 qwen-tts-hf==0.1.1.post1"
    old = built("qwen3-tts-fast", f"transformers==5.15.1 {needs} {fork} accelerate==1.12.0")
    assert worker_pythons(settings) == old
    new = built("qwen3-tts", f"transformers==4.57.3 {needs} qwen-tts==0.1.1 accelerate==1.12.0")
    assert worker_pythons(settings) == new


def test_a_url_or_another_model_replaces_one_stage_of_a_profile():
    settings = EngineSettings(profile="qwen", asr="openai/whisper-small", tts_url="http://tts")
    assert choose_backends(settings) == Backends("whisper", "torch", "remote", "cascade")


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("--profile nonesuch", "choose from cpu, cpu-large, gpu, qwen, minicpmo"),
        ("--profile qwen", "need an NVIDIA GPU"),
        ("--profile qwen --device cpu", "`antiphon models install qwen3-tts`"),
        (
            "--tts-backend nonesuch",
            "must be piper, hibari, kokoro, qwen3, remote or package.module:factory",
        ),
        ("--tts-backend remote", "--tts-url must be"),
        ("--tts-backend absent:make", "PYTHONPATH"),
        ("--tts-backend builtins:slice", "no Voice: it lacks name, language"),
    ],
)
def test_a_bad_set_up_says_what_mends_it(arguments, remedy, tmp_path, monkeypatch):
    monkeypatch.setattr("antiphon.engine.runtime.gpu.gpu_count", lambda: 0)
    flags = [*arguments.split(), "--cache-dir", str(tmp_path)]
    result = CliRunner().invoke(main, ["say", "Hi", "-o", str(tmp_path / "a.wav"), *flags])
    assert result.exit_code == 1 and remedy in result.stderr


def test_models_tells_what_is_installed(real_server, tmp_path):
    def row(name, *flags):
        output = CliRunner().invoke(main, ["models", *flags]).stdout
        return re.search(f".*{name} .*", output)[0].split()

    assert row("whisper-base") == "asr openai/whisper-base 0.3 GB installed Apache-2.0".split()
    assert "missing" in row("whisper-base", "--cache-dir", str(tmp_path))
    assert "missing" in row("qwen3-tts", "--cache-dir", str(tmp_path))


@pytest.mark.slow
def test_an_environment_that_failed_to_build_does_not_count_as_installed(tmp_path):
    broken = Environment("broken", "", (str(tmp_path / "absent-1.0-py3-none-any.whl"),))
    with pytest.raises(SetupError, match="cannot install broken"):
        broken.install(tmp_path, share_torch=True)
    assert broken.python(tmp_path).exists() and not broken.installed(tmp_path)


def test_the_default_start_loads_neither_torch_nor_transformers(real_server):
    script = """
import sys, anyio
from antiphon.engine.loading import EngineSettings, open_stages
async def main():
    async with open_stages(EngineSettings()):
        print([name for name in ("torch", "transformers") if sys.modules.get(name)])
anyio.run(main)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr


@pytest.mark.anyio
async def test_the_back_end_in_the_docs_holds_a_call(tmp_path, voiced):
    section = DOCS.read_text().partition("## Your own back end")[2]
    code = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    assert len(code.splitlines()) < 40
    (tmp_path / "parrot.py").write_text(code)
    flags = re.search(r"antiphon serve (.*)", section)[1].split()
    with server_process(*flags, *PATIENT, env={"PYTHONPATH": str(tmp_path)}) as server:
        async with client_of(server, turn_detection=None) as client:
            heard, response = await spoken_turn(client, voiced("Good morning."))
    assert "morning" in heard and response.transcript == f"You said: {heard}"


@pytest.mark.anyio
@pytest.mark.slow
async def test_a_factory_may_be_a_coroutine_or_a_context_manager(tmp_path, monkeypatch):
    (tmp_path / "own_stages.py").write_text("""
from contextlib import asynccontextmanager
from types import SimpleNamespace
from antiphon.engine.asr.base import PostProcessor, Recognition

log = []

async def decode(audio, options, due):
    log.append("decoded")
    yield Recognition("")

@asynccontextmanager
async def asr(settings, compute):
    yield SimpleNamespace(post_processor=PostProcessor, check=print, decode=decode)
    log.append("closed")

async def duplex(settings, compute):
    return SimpleNamespace(period_s=0.5, converse=None)
""")
    monkeypatch.syspath_prepend(tmp_path)
    settings = EngineSettings(asr_backend="own_stages:asr", duplex_backend="own_stages:duplex")
    async with open_stages(settings) as stages:
        assert isinstance(stages.duplex, NativeDuplex)
        assert stages.duplex.capabilities.period_s == 0.5
    # One reading warms the recognizer, and the next is timed.
    assert sys.modules["own_stages"].log == ["decoded", "decoded", "closed"]
