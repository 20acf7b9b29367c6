"""`antiphon doctor`, `models download`, the choice of torch, and the image's health check."""

import re
import runpy
import socket
import sys
from dataclasses import replace
from pathlib import Path

import anyio.to_thread
import numpy as np
import pytest
from click.testing import CliRunner
from piper import PiperConfig

from antiphon.cli.doctor import stages
from antiphon.cli.doctor.finding import Verdict
from antiphon.cli.main import main
from antiphon.engine.errors import SetupError
from antiphon.engine.knowledge.models import SearchModels
from antiphon.engine.loading import download
from antiphon.engine.runtime import gpu, hub
from antiphon.engine.tts.piper.phonemes import Phonemizer
from antiphon.engine.tts.piper.voice import gain_for
from antiphon.engine.workers import environments
from antiphon.realtime.settings import ServerSettings
from tests.doubles.stages import replying, tones
from tests.doubles.virtual_time import on_virtual_time
from tests.realtime.http.test_access import self_signed
from tests.realtime.sockets import serving


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_the_doctor_names_each_fault_with_its_remedy_and_no_key(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "driver_cuda", lambda: None)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://me:hush@127.0.0.1:{deaf.getsockname()[1]}"
        remote = [f"--{stage}-url={url}" for stage in ("llm", "tts")]
        result = run(
            "doctor", "--profile=moshi", "--cache-dir", tmp_path, "--tts-api-key=hush", *remote
        )
    assert result.exit_code == 1
    for fault, remedy in {
        "asr model": "antiphon models download",
        "worker": "antiphon models install moshi",
        "GPU": "nvidia-smi",
        "remote llm": "--llm-url",
        "remote tts": "--tts-url",
    }.items():
        assert re.search(f"FAIL +{fault}.*\n.*To mend it: .*{remedy}", result.output)
    for subject in ("Python", "cores", "memory", "disk", "audio"):
        assert re.search(f"(ok|warn) +{subject}", result.output)
    assert "No turn was run" in result.output and "hush" not in result.output


@pytest.mark.parametrize(
    ("reply", "verdict", "fact"),
    [("Paris.", Verdict.OK, "heard 'hello'.*said 'Paris.'"), ("", Verdict.FAIL, "llm failed")],
)
@on_virtual_time
async def test_the_doctors_turn_tells_what_was_heard_and_said(reply, verdict, fact):
    async with replying(reply).load(ServerSettings()) as loaded:
        finding = await stages._converse(loaded, "", tones("hello", 24_000))
    assert finding.verdict is verdict and re.search(fact, finding.fact)


def test_download_fetches_a_gpu_profile_without_a_gpu(tmp_path, monkeypatch):
    asked = {}
    monkeypatch.setattr(hub, "fetch", lambda source, files, _: asked.update({source: files}))
    remote = ("--asr-url=http://unused", "--tts-url=http://unused")
    result = run("models", "--cache-dir", tmp_path, "download", "--profile=personaplex", *remote)
    assert result.exit_code == 0, result.output
    assert list(asked) == ["nvidia/personaplex-7b-v1"]
    assert "voices.tgz" in asked["nvidia/personaplex-7b-v1"]
    assert "antiphon models install moshi" in result.stderr


@pytest.mark.slow
def test_download_converts_a_voice_into_the_cache(tmp_path):
    flags = ("--asr-url=http://unused", "--duplex-backend=own:model", "--cache-dir", tmp_path)
    assert "FAIL  tts model" in run("doctor", "--no-turn", *flags[1:]).output
    result = run("models", "download", *flags)
    assert result.exit_code == 0, result.output
    assert "ok    tts model" in run("doctor", "--no-turn", *flags[1:]).output


@pytest.mark.slow
def test_after_a_download_an_agents_search_loads_without_the_hub(tmp_path, monkeypatch):
    # The chat model's own files are left out, since converting them takes long.
    monkeypatch.setattr(download, "backends_in_use", lambda _: [("llm", "onnx", [])])
    result = run("models", "download", "--asr-url=http://unused", "--cache-dir", tmp_path)
    assert result.exit_code == 0, result.output
    monkeypatch.setattr(hub, "fetch", lambda source, *_: pytest.fail(f"{source} was asked for"))
    models = SearchModels(ServerSettings(cache_dir=tmp_path), 1)
    assert models.embed("dog") @ models.embed("puppy") > models.embed("dog") @ models.embed("tax")


@pytest.mark.parametrize(
    ("command", "shown", "hidden"),
    [("say", "--tts-url", "--asr-url"), ("transcribe", "--asr-url", "--tts-url")],
)
def test_help_shows_the_flags_that_matter_and_the_others_still_work(command, shown, hidden):
    text = run(command, "--help").output
    assert shown in text and hidden not in text and "--llm" not in text
    assert run(command, hidden, "x", "--help").exit_code == 0


@pytest.mark.parametrize(
    ("system", "driver", "pypi_cuda", "build"),
    [
        ("linux", (13, 0), 13, None),
        ("linux", (12, 4), 13, "cu126"),
        ("linux", (12, 4), 12, None),
        ("win32", (13, 1), 13, "cu130"),
        ("win32", (13, 1), 12, "cu128"),
    ],
)
def test_torch_comes_from_an_index_that_suits_the_driver(
    system, driver, pypi_cuda, build, monkeypatch
):
    monkeypatch.setattr(sys, "platform", system)
    index = gpu.torch_index(driver, pypi_cuda)
    assert (index and index.rpartition("/")[2]) == build


def test_a_worker_whose_torch_cannot_use_the_gpu_is_not_installed(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(gpu, "driver_cuda", lambda: (12, 4))
    monkeypatch.setattr(environments, "_run", lambda _, *command: commands.append(command))
    with pytest.raises(SetupError, match=r"cannot use this GPU.*--torch-index"):
        environments.MOSHI.install(tmp_path)
    assert commands[0][-2:] == ("https://download.pytorch.org/whl/cu126", "torch==2.13.0")
    assert not environments.MOSHI.installed(tmp_path)


def test_what_cannot_work_is_refused_before_any_download(tmp_path, monkeypatch):
    monkeypatch.setattr(environments, "_run", lambda *_: pytest.fail("began to install"))
    with pytest.raises(SetupError, match=r"Python 3\.10"):
        replace(environments.MINICPMO, newest_python=(3, 10)).install(tmp_path)
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    with pytest.raises(SetupError, match="x86-64"):
        replace(environments.MINICPMO, newest_python=None).install(tmp_path)
    monkeypatch.setattr(gpu, "driver_cuda", lambda: (11, 8))
    with pytest.raises(SetupError, match="update it"):
        environments.MOSHI.install(tmp_path)


def test_a_piper_voice_that_needs_an_extra_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "piper.phonemize_thai", None)
    config = {"num_symbols": 1, "num_speakers": 1, "phoneme_type": "thai", "phoneme_id_map": {}}
    config |= {"audio": {"sample_rate": 22_050}, "espeak": {"voice": "th"}}
    with pytest.raises(SetupError, match=r"pip install 'piper-tts\[th\]'"):
        Phonemizer(PiperConfig.from_dict(config), tmp_path)


@pytest.mark.parametrize(("peak", "gain"), [(0.9, 1), (0.1, 3), (0, 8)])
def test_only_a_quiet_piper_voice_is_made_louder(peak, gain):
    assert gain_for(np.float32([0, -peak])) == pytest.approx(gain)


@pytest.mark.anyio
@pytest.mark.parametrize("tls", [False, True])
async def test_the_images_health_check_works_with_and_without_tls(tls, tmp_path):
    healthy = runpy.run_path(Path(__file__).parents[2] / "deploy/healthcheck.py")["healthy"]
    async with serving(tls_cert=self_signed(tmp_path / "a.pem") if tls else None) as server:
        assert await anyio.to_thread.run_sync(healthy, server.port)
    assert not await anyio.to_thread.run_sync(healthy, server.port)


@pytest.mark.parametrize("sound", ["* * *", "um", "stop", None])
@on_virtual_time
async def test_the_doctor_says_at_once_that_a_voice_was_not_understood(sound):
    question = tones(sound, 24_000) if sound else np.zeros(1, "f")
    async with replying("Paris.").load(ServerSettings()) as loaded:
        with anyio.fail_after(5):
            finding = await stages._converse(loaded, "", question)
    assert finding.verdict is Verdict.FAIL and "`say`" in finding.remedy
