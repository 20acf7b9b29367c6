"""ONNX Runtime sessions that keep to the shared CPU budget."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnxruntime
from filelock import FileLock

from antiphon.engine.compute.interruption import interruptible
from antiphon.engine.errors import SetupError

_CPU = ["CPUExecutionProvider"]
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
            source = _packed_copy(path, _shared_folder)
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(str(source), options, providers=_CPU)
    except Exception as error:  # Its errors share no narrower base.
        raise SetupError(f"cannot load {path}: {error}") from error


def _packed_copy(path: Path, folder: Path) -> Path:
    """The model as the runtime lays it out for this processor. The first process to ask makes it.

    The runtime repacks weights as it loads them, into memory of the process's own. Those that it
    finds already packed are only mapped.
    """
    copy = folder / f"{hashlib.sha256(bytes(path)).hexdigest()[:16]}.onnx"
    with FileLock(copy.with_suffix(".lock")):
        if not copy.exists():
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            options.log_severity_level = 3
            options.optimized_model_filepath = str(copy.with_suffix(".partial.onnx"))
            set_option = options.add_session_config_entry
            weights = f"{copy.stem}.data"
            set_option("session.optimized_model_external_initializers_file_name", weights)
            set_option("session.save_external_prepacked_constant_initializers", "1")
            onnxruntime.InferenceSession(str(path), options, providers=_CPU)
            copy.with_suffix(".partial.onnx").rename(copy)
    return copy


@contextmanager
def interruptible_run() -> Iterator[Any]:
    """Options for a run that gives up its lane, between two operators, when it is asked to."""
    options = onnxruntime.RunOptions()
    # The runtime would log each such stop as an error.
    options.log_severity_level = 4
    with interruptible(lambda: setattr(options, "terminate", True)):
        yield options
