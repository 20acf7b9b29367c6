"""Sets torch up in a worker."""

from typing import Any

import torch

from .host import Refused


def prepare_torch(device: str, threads: int) -> Any:
    """The dtype that suits `device`."""
    if device == "cuda" and not torch.cuda.is_available():
        raise Refused(
            f"its torch {torch.__version__} cannot use the GPU; install a build for this "
            "machine's CUDA driver in that environment"
        )
    torch.set_num_threads(threads)
    return torch.bfloat16 if device == "cuda" else torch.float32
