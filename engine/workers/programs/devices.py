"""Sets torch up in a worker."""

from typing import Any

import torch

from .host import Refused


def prepare_torch(device: str, threads: int) -> Any:
    """The dtype that suits `device`."""
    if device == "cuda" and not torch.cuda.is_available():
        raise Refused(
            f"its torch {torch.__version__} cannot use the GPU; delete its environment, and "
            "run `antiphon models install` again on this machine"
        )
    torch.set_num_threads(threads)
    if device != "cuda":
        return torch.float32
    # Cards before Ampere, such as the T4, only emulate bfloat16.
    native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native_bf16 else torch.float16
