"""ONNX Runtime sessions that keep to the shared CPU budget."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnxruntime

from antiphon.engine.compute.interruption import interruptible
from antiphon.engine.errors import SetupError
from antiphon.engine.runtime.onnx_packing import packed_copy

_shared_folder: Path | None = None


def share_weights_in(folder: Path) -> None:
    """From now on this process maps each model's weights from a file there, as its siblings do."""
    global _shared_folder
    _shared_folder = folder


def open_session(path: Path, threads: int, keep_memory: bool = True) -> Any:
    """With `keep_memory`, the session holds on to the most that any of its runs has needed."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    # Helper threads spin within a call and sleep between calls, leaving the cores to other stages.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Input lengths differ from call to call, so plans made for one shape would only pile up.
    options.enable_mem_pattern = False
    options.enable_cpu_mem_arena = keep_memory
    options.log_severity_level = 3
    try:
        source = path
        if _shared_folder:
            source = packed_copy(path, _shared_folder)
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(
            str(source), options, providers=["CPUExecutionProvider"]
        )
    except Exception as error:  # Its errors share no narrower base.
        raise SetupError(f"cannot load {path}: {error}") from error


@contextmanager
def interruptible_run() -> Iterator[Any]:
    """Options for a run that gives up its lane, between two operators, when it is asked to."""
    options = onnxruntime.RunOptions()
    # The runtime would log each such stop as an error.
    options.log_severity_level = 4
    with interruptible(lambda: setattr(options, "terminate", True)):
        yield options
