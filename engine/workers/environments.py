"""The Python environments of the workers: what each holds, and how it is built."""

import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from antiphon.engine.errors import SetupError
from antiphon.engine.runtime import gpu

_TRY_THE_GPU = """import torch
print("torch", torch.__version__, "for CUDA", torch.version.cuda, flush=True)
torch.ones(8, device="cuda").sum().item()
"""


@dataclass(frozen=True)
class Environment:
    name: str
    summary: str
    requirements: tuple[str, ...]
    bare: tuple[str, ...] = ()
    """Installed without their dependencies, of which `requirements` lists those that matter."""
    torch: str | None = "torch==2.13.0"
    """None where `requirements` pin a torch of their own, so the server's cannot be shared."""
    pypi_cuda: int = 13
    """The major version of CUDA that PyPI's build of that torch is for."""
    newest_python: tuple[int, int] | None = None
    x86_only: bool = False
    former: "Environment | None" = None
    """One that an earlier release built. The worker still runs in it, where this one is missing."""

    def folder(self, cache_dir: Path) -> Path:
        return cache_dir.expanduser().absolute() / "envs" / self.name

    def python(self, cache_dir: Path) -> Path:
        return self.folder(cache_dir) / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    def installed(self, cache_dir: Path) -> bool:
        """False too for one that is half built, or was built to another recipe."""
        stamp = self.folder(cache_dir) / "recipe.txt"
        built = stamp.is_file() and stamp.read_text("utf-8") == self._recipe()
        return built and self.python(cache_dir).exists()

    def install(
        self, cache_dir: Path, share_torch: bool = False, torch_index: str | None = None
    ) -> None:
        """Whatever can be known to fail is refused before gigabytes are fetched."""
        self._check_platform()
        if share_torch and self.torch is None:
            raise SetupError(f"{self.name} pins its own torch, so it cannot share the server's")
        driver = gpu.driver_cuda()
        if driver and not (share_torch or torch_index):
            torch_index = gpu.torch_index(driver, self.pypi_cuda)
        folder = self.folder(cache_dir)
        python = self.python(cache_dir)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(self.name + ".lock")):
            if self.installed(cache_dir):
                return
            uv = _find_uv()
            venv.create(folder, clear=True, symlinks=os.name != "nt", with_pip=uv is None)
            pip = [str(python), "-m", "pip", "install"]
            if uv:
                pip = [uv, "pip", "install", "--python", str(python)]
            torch = [self.torch] if self.torch and not share_torch else []
            pins = torch + [each for each in self.requirements if each.startswith("torch")]
            if torch_index and pins:
                _run(self.name, *pip, "--index-url", torch_index, *pins)
            _run(self.name, *pip, *self.requirements, *torch)
            if self.bare:
                _run(self.name, *pip, "--no-deps", *self.bare)
            if share_torch:
                _lend_torch(folder)
            elif driver:
                _require_gpu(self.name, str(python))
            (folder / "recipe.txt").write_text(self._recipe(), "utf-8")

    def _check_platform(self) -> None:
        if self.newest_python and sys.version_info[:2] > self.newest_python:
            newest = ".".join(map(str, self.newest_python))
            raise SetupError(
                f"{self.name} needs packages that have no wheels after Python {newest}; run this "
                f"command once from an Antiphon that is installed on Python {newest} or earlier"
            )
        if self.x86_only and platform.machine().lower() not in ("x86_64", "amd64"):
            raise SetupError(f"{self.name} needs packages that have wheels only for x86-64")

    def _recipe(self) -> str:
        return "\n".join([*self.requirements, *self.bare])


# qwen-tts also asks for gradio, for its demo, and torchaudio, for a codec that is not used.
_QWEN_TTS_NEEDS = ("einops", "librosa", "onnxruntime", "psutil", "soundfile", "sox")

QWEN3_TTS = Environment(
    "qwen3-tts",
    "Qwen3-TTS on the official qwen-tts package",
    ("transformers==4.57.3", *_QWEN_TTS_NEEDS),
    bare=("qwen-tts==0.1.1", "accelerate==1.12.0"),
    former=Environment(
        "qwen3-tts-fast",
        "Qwen3-TTS on an unofficial fork of qwen-tts",
        ("transformers==5.15.1", *_QWEN_TTS_NEEDS),
        bare=("faster-qwen3-tts==0.5.4", "qwen-tts-hf==0.1.1.post1", "accelerate==1.12.0"),
    ),
)
MINICPMO = Environment(
    "minicpmo",
    "MiniCPM-o 4.5 and its vocoder",
    (
        "transformers==4.51.0",
        "accelerate==1.12.0",
        "torch==2.8.0",
        "torchaudio==2.8.0",
        "minicpmo-utils[all]==1.0.6",  # 1.0.7 has another vocoder, which needs other weights
        "setuptools<81",  # the librosa that it pins imports pkg_resources
    ),
    torch=None,
    pypi_cuda=12,
    newest_python=(3, 13),
    x86_only=True,  # decord
)
MOSHI = Environment(
    "moshi",
    "Moshi and PersonaPlex on Kyutai's moshi package",
    # Its other requirements serve its own server and 8-bit weights, and cap torch at 2.9.
    ("einops", "huggingface-hub", "numpy", "safetensors", "sentencepiece"),
    bare=("moshi==0.2.13",),
)
ENVIRONMENTS = {each.name: each for each in (QWEN3_TTS, MINICPMO, MOSHI)}
INSTALLABLE = ENVIRONMENTS | {"qwen3-tts-fast": QWEN3_TTS}
"""By the names that `antiphon models install` takes, of which one is only a second name."""


def find_python(named: str | None, flag: str, cache_dir: Path, environment: Environment) -> str:
    """The interpreter that the operator named, or else that of the environment."""
    if named:
        if not (python := shutil.which(os.path.expanduser(named))):
            raise SetupError(f"{flag} names {named}, which is not a program that can be run")
        return python
    for each in (environment, environment.former):
        if each and each.installed(cache_dir):
            return str(each.python(cache_dir))
    raise SetupError(
        "this model runs in an environment of its own. Build it with `antiphon models install "
        f"{environment.name}`, or name an interpreter with {flag}"
    )


def torch_on_gpu(python: str) -> tuple[bool, str]:
    """Whether that interpreter's torch can compute on the GPU, and its version and any error."""
    tried = subprocess.run(
        [python, "-c", _TRY_THE_GPU], capture_output=True, text=True, check=False
    )
    error = tried.stderr.strip().splitlines()[-1:] if tried.returncode else []
    return not tried.returncode, ": ".join([*tried.stdout.splitlines(), *error])


def _require_gpu(name: str, python: str) -> None:
    works, fact = torch_on_gpu(python)
    if not works:
        raise SetupError(
            f"the torch of {name} cannot use this GPU ({fact}); update the driver, or name the "
            "index of a build for it with --torch-index"
        )


def _find_uv() -> str | None:
    """uv is many times quicker than pip, where there is one."""
    return shutil.which("uv", path=sysconfig.get_path("scripts")) or shutil.which("uv")


def _run(name: str, *command: str) -> None:
    if status := subprocess.run(command, check=False).returncode:
        raise SetupError(f"cannot install {name}: the installer exited with {status}, see above")


def _lend_torch(folder: Path) -> None:
    """Puts the server's packages on the search path, behind the environment's own."""
    torch = importlib.util.find_spec("torch")
    if not (torch and torch.origin):
        raise SetupError(f"{sys.executable} has no torch to share")
    own = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (own / "shared-torch.pth").write_text(f"{Path(torch.origin).parents[1]}\n", "utf-8")
