"""Times the GPU models at their real sizes. Random weights cost as much as real ones.

Each stage runs in a process of its own under a time limit, so that a failure, a hang or a full
GPU costs only that stage's lines. This file needs nothing but Python.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.gpu.checkout import ROOT, importable_checkout

LIMITS_S = {"llm": 110, "asr": 55, "tts": 110, "moshi": 130, "calls": 190}
"""Together, under ten minutes."""


def worker_python(name: str) -> str:
    """That of `antiphon models install NAME`, or of the tests, or else this one."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folders = (os.environ.get("ANTIPHON_CACHE_DIR") or cache / "antiphon", ROOT / ".envs")
    built = (Path(folder, "envs", name) for folder in folders)
    pythons = (str(each / "bin/python") for each in built if (each / "recipe.txt").exists())
    return next(pythons, sys.executable)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--tiny", action="store_true", help="tiny models, to see that every line runs")
    add("--stages", nargs="+", choices=LIMITS_S, default=list(LIMITS_S))
    add("--streams", nargs="+", type=int, choices=range(1, 17), default=[1, 4, 16], metavar="N")
    add("--llm", help="take the chat model's sizes from this hub id or folder, not from Qwen3-4B")
    add("--tts-python", default=worker_python("qwen3-tts"), help="one that has qwen-tts")
    add("--moshi-python", default=worker_python("moshi"), help="one that has moshi")
    add("--patience", type=float, default=1, help="multiplies each stage's time limit")
    return parser.parse_args()


def run_stage(stage: str, options: dict[str, object], variables: dict[str, str]) -> bool:
    python = options.get(f"{stage}_python", sys.executable)
    command = [python, "-u", "-m", "benchmarks.gpu.stage", stage, json.dumps(options)]
    limit_s = LIMITS_S[stage] * options["patience"]
    try:
        process = subprocess.Popen(command, env=variables, start_new_session=True)
    except OSError as error:
        print(f"{stage:6} FAILED: cannot run {python}: {error.strerror}", flush=True)
        return False
    try:
        if (status := process.wait(limit_s)) < 0:
            print(f"{stage:6} FAILED: ended by signal {-status}", flush=True)
        return status == 0
    except subprocess.TimeoutExpired:
        print(f"{stage:6} FAILED: stopped after {limit_s:g} s; raise --patience", flush=True)
        return False
    finally:
        # The stage's process group, which includes any server that it has left behind.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def main() -> None:
    arguments = parse_arguments()
    # As an exception, the signal lets the stage under way be ended too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with importable_checkout() as variables, tempfile.TemporaryDirectory() as folder:
        if not arguments.llm:
            variables["HF_HUB_OFFLINE"] = "1"
        options = vars(arguments) | {"folder": folder}
        failed = [stage for stage in arguments.stages if not run_stage(stage, options, variables)]
    if failed:
        sys.exit(f"these stages had a failure: {', '.join(failed)}")


if __name__ == "__main__":
    main()
