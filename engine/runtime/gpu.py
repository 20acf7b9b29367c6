"""What needs no torch: whether there is a GPU, which torch can use it, and who feeds it."""

import ctypes
import logging
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from antiphon.engine.compute import Compute, ComputePool
from antiphon.engine.errors import SetupError

log = logging.getLogger(__name__)

_PYTORCH_INDEX = "https://download.pytorch.org/whl"
_FOLLOW_UP_S = 0.004
"""How long a GPU's lane waits for the calls of one pass to ask for the next: about one pass."""


def gpu_count() -> int:
    return _ask_driver("cuDeviceGetCount")


def driver_cuda() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports, or None without a driver."""
    version = _ask_driver("cuDriverGetVersion")
    return (version // 1000, version % 1000 // 10) if version else None


def _ask_driver(function: str) -> int:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    answer = ctypes.c_int()
    return (
        0 if driver.cuInit(0) or getattr(driver, function)(ctypes.byref(answer)) else answer.value
    )


def require_device(device: str) -> None:
    if device == "cuda" and not gpu_count():
        raise SetupError(
            "these settings need an NVIDIA GPU and its driver, and none was found. Check "
            "`nvidia-smi`, or run `antiphon serve --profile cpu`"
        )


@contextmanager
def lanes_for(device: str, compute: Compute) -> Iterator[Compute]:
    """Where a model's passes run: in the CPU's lanes, or on a GPU in one lane of the model's own.

    Several lanes would each take a few of the waiting steps, and one pass would become many. And
    in the CPU's lanes, the GPU would stand idle behind a voice that runs on the CPU.
    """
    if device != "cuda":
        yield compute
        return
    with closing(ComputePool(1, compute.threads, _FOLLOW_UP_S)) as lane:
        yield lane


def torch_index(driver: tuple[int, int], pypi_cuda: int = 13) -> str | None:
    """Where a torch for this driver comes from, or None if PyPI's will do.

    PyPI has one build of each release: for CUDA `pypi_cuda` on Linux, and for no GPU on Windows.
    A driver runs any build of its own major version or an earlier one.
    """
    if driver[0] < 12:
        raise SetupError(
            f"the NVIDIA driver supports CUDA {driver[0]}.{driver[1]} only; update it to one for "
            "CUDA 12 or later"
        )
    if driver[0] < pypi_cuda:
        return f"{_PYTORCH_INDEX}/cu126"
    if sys.platform == "win32":
        return f"{_PYTORCH_INDEX}/{'cu130' if pypi_cuda == 13 else 'cu128'}"
    return None


def torch_advice() -> str:
    """For a server whose own torch cannot use the GPU, as after the usual install for a CPU."""
    index = torch_index(driver) if (driver := driver_cuda()) else None
    source = f" --index-url {index}" if index else ""
    return f"run `pip uninstall -y torch && pip install torch==2.13.0{source}`"


def report_slots(model: str, slots: int, capture_failure: str | None) -> None:
    """Tells the operator how a model runs on `engine/slots`."""
    log.info("%s runs up to %d sequences in one pass", model, slots)
    if capture_failure:
        log.warning(
            "%s runs without CUDA graphs, and so more slowly, since their capture failed: %s",
            model,
            capture_failure,
        )
