"""Saves a model as ONNX Runtime lays it out for this processor, so that processes can share it.

The runtime repacks weights as it loads them, into memory of the process's own. Weights that it
finds already packed are only mapped from their file.
"""

import hashlib
import subprocess
import sys
from pathlib import Path

import onnxruntime
from filelock import FileLock


def packed_copy(path: Path, folder: Path) -> Path:
    """The first process to ask makes it, and the others wait for that."""
    copy = folder / f"{hashlib.sha256(bytes(path)).hexdigest()[:16]}.onnx"
    with FileLock(copy.with_suffix(".lock")):
        if not copy.exists():
            # In a process of its own, since the allocator keeps much of what packing has used.
            command = [sys.executable, "-m", __name__, str(path), str(copy)]
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode:
                reason = result.stderr.strip().rpartition("\n")[2]
                raise OSError(f"it could not be packed into {folder}: {reason}")
    return copy


def _pack(path: Path, copy: Path) -> None:
    partial = copy.with_suffix(".partial.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.optimized_model_filepath = str(partial)
    set_option = options.add_session_config_entry
    set_option("session.optimized_model_external_initializers_file_name", f"{copy.stem}.data")
    set_option("session.save_external_prepacked_constant_initializers", "1")
    onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    partial.rename(copy)


if __name__ == "__main__":
    _pack(*map(Path, sys.argv[1:]))
