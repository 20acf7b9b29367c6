"""What can be checked without loading a model or using the network."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import psutil
from huggingface_hub.constants import HF_HUB_CACHE

from antiphon.cli.doctor.finding import Finding, Verdict, warn_if
from antiphon.clients.devices import default_device_names
from antiphon.clients.errors import AudioError
from antiphon.engine.errors import SetupError
from antiphon.engine.loading import usable_cores
from antiphon.engine.loading.inventory import models_of, worker_pythons
from antiphon.engine.loading.registry import choose_backends
from antiphon.engine.runtime import gpu
from antiphon.engine.settings import EngineSettings
from antiphon.engine.workers.environments import torch_on_gpu

_GB = 10**9
_MEMORY_GB = 3
_DISK_GB = 5


def examine(settings: EngineSettings) -> Iterator[Finding]:
    yield _python()
    cores = usable_cores()
    remedy = "a call needs two cores; on one, expect gaps, or move stages out with --llm-url"
    yield Finding("cores", warn_if(cores < 2), f"{cores}, {platform.machine()}", remedy)
    yield _memory()
    yield _disk(settings.cache_dir, "free some space, or move it with --cache-dir")
    yield _disk(Path(HF_HUB_CACHE), "free some space, or move it with HF_HOME")
    for model in models_of(settings):
        state = "is here" if model.present else f"is missing {model.size}".strip()
        verdict = Verdict.OK if model.present else Verdict.FAIL
        remedy = "run `antiphon models download` with the same settings"
        yield Finding(f"{model.stage} model", verdict, f"{model.source} {state}", remedy)
    try:
        pythons = worker_pythons(settings)
        yield from (Finding("worker", Verdict.OK, python) for python in pythons)
    except SetupError as error:
        pythons = []
        yield Finding("worker", Verdict.FAIL, "has no environment", str(error))
    yield _audio()
    yield from _gpu(settings, pythons)


def _python() -> Finding:
    packages = ", ".join(f"{name} {version(name)}" for name in ("antiphon", "onnxruntime", "torch"))
    fact = f"{platform.python_version()} on {platform.system()} {platform.release()}; {packages}"
    supported = (3, 11) <= sys.version_info[:2] <= (3, 14)
    return Finding("Python", warn_if(not supported), fact, "use Python 3.11 to 3.14")


def _memory() -> Finding:
    memory = psutil.virtual_memory()
    fact = f"{memory.available / _GB:.1f} GB free of {memory.total / _GB:.1f}"
    remedy = f"close other programs: converting the default models needs about {_MEMORY_GB} GB"
    return Finding("memory", warn_if(memory.available < _MEMORY_GB * _GB), fact, remedy)


def _disk(folder: Path, remedy: str) -> Finding:
    folder = folder.expanduser().absolute()
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        remedy = "no model can be added until it is a folder that this user may write to"
        return Finding("disk", Verdict.WARN, f"{folder} cannot be written", remedy)
    free = shutil.disk_usage(existing).free / _GB
    return Finding("disk", warn_if(free < _DISK_GB), f"{free:.0f} GB free for {folder}", remedy)


def _audio() -> Finding:
    try:
        microphone, speaker = default_device_names()
    except AudioError as error:
        return Finding("audio", Verdict.WARN, "no devices; only `talk` needs them", str(error))
    return Finding("audio", Verdict.OK, f"in: {microphone}; out: {speaker}")


def _gpu(settings: EngineSettings, workers: list[str]) -> Iterator[Finding]:
    wanted = "cuda" in (settings.device, settings.asr_device)
    driver = gpu.driver_cuda()
    if not (driver and gpu.gpu_count()):
        fact = "no NVIDIA GPU and driver were found" + ("" if wanted else ", and none is needed")
        remedy = "check `nvidia-smi`, give Docker --gpus all, or use --profile cpu"
        yield Finding("GPU", Verdict.FAIL if wanted else Verdict.OK, fact, remedy)
        return
    yield Finding("GPU", Verdict.OK, f"{_cards()}; the driver has CUDA {driver[0]}.{driver[1]}")
    if not wanted:
        return
    remedies = dict.fromkeys(workers, "delete its environment, and run `antiphon models install`")
    chosen = choose_backends(settings)
    if chosen.asr == "qwen3" or (chosen.duplex == "cascade" and chosen.llm == "torch"):
        remedies[sys.executable] = gpu.torch_advice()
    for python, remedy in remedies.items():
        works, fact = torch_on_gpu(python)
        yield Finding("torch", Verdict.OK if works else Verdict.FAIL, f"{python}: {fact}", remedy)


def _cards() -> str:
    query = "--query-gpu=name,memory.free,memory.total,driver_version"
    try:
        listed = subprocess.check_output(
            ["nvidia-smi", query, "--format=csv,noheader"], text=True, timeout=30
        )
    except (OSError, subprocess.SubprocessError):
        return f"{gpu.gpu_count()} found"
    return "name, free, total, driver: " + " | ".join(listed.strip().splitlines())
