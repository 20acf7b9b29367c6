"""Finds out early, and without torch, whether there is a GPU."""

import ctypes
import sys

from antiphon.engine.errors import SetupError


def gpu_count() -> int:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def require_device(device: str) -> None:
    if device == "cuda" and not gpu_count():
        raise SetupError(
            "these settings need an NVIDIA GPU and its driver, and none was found. Check "
            "`nvidia-smi`, or run `antiphon serve --profile cpu`"
        )
