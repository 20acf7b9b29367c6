"""Each stock client in an environment of its own, since their pins clash."""

import json
import os
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

HERE = Path(__file__).parent
ENVIRONMENTS = HERE.parents[2] / ".envs"
NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OTEL_SDK_DISABLED": "true",
}


def python_with(client):
    """Installs locks/<client>.txt exactly, unless that has been done."""
    folder, lock = ENVIRONMENTS / f"stock-{client}", HERE / "locks" / f"{client}.txt"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp, recipe = folder / "stamp", f"{sys.version}\n{lock.read_text()}"
    ENVIRONMENTS.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (python.exists() and stamp.exists() and stamp.read_text() == recipe):
            uv = find_uv_bin()
            subprocess.run([uv, "venv", "-q", "--clear", "-p", sys.executable, folder], check=True)
            install = [uv, "pip", "install", "-q", "--no-deps", "-p", python, "-r", lock]
            subprocess.run(install, check=True)
            stamp.write_text(recipe)
    return python


def run_program(client, program, *arguments):
    """What the program reports on its last line."""
    ours = ("OPENAI_", "LIVEKIT_", "OTEL_", "PYTHONPATH")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    result = subprocess.run(
        [python_with(client), HERE / "programs" / f"{program}.py", *map(str, arguments)],
        env=inherited | NO_TELEMETRY | {"no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-6000:]
    return json.loads(result.stdout.splitlines()[-1])
