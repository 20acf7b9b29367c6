"""Sets torch up in a worker."""

from typing import Any

import torch

from .host import Refused


def prepare_torch(device: str, threads: int, without_bfloat16: Any = torch.float16) -> Any:
    """The dtype that suits `device`."""
    if device == "cuda" and not torch.cuda.is_available():
        raise Refused(
            f"its torch {torch.__version__} cannot use the GPU; delete its environment, and "
            "run `antiphon models install` again on this machine"
        )
    torch.set_num_threads(threads)
    if device != "cuda":
        return torch.float32
    # On Hopper cards torch prefers cuDNN's attention, which plans anew for every length.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # Cards before Ampere, such as the T4, only emulate bfloat16.
    native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native_bf16 else without_bfloat16


def compile_failure(device: str) -> str | None:
    """Why torch.compile cannot work here. A GPU needs Triton, a C compiler and Python's headers."""
    try:
        torch.compile(lambda values: values.sin() + 1)(torch.ones(8, device=device))
    except Exception as error:
        return f"{type(error).__name__}: {error}".strip().partition("\n")[0]
    return None
