import subprocess
from pathlib import Path

import pytest

from antiphon.engine.compute import ComputePool
from benchmarks.gpu.checkout import importable_checkout

FIXTURES = Path(__file__).with_name("fixtures")
ENVIRONMENTS = Path(__file__).parents[2] / ".envs"


@pytest.fixture(scope="session")
def compute():
    pool = ComputePool(lanes=1, threads=1)
    yield pool
    pool.close()


def run_fixture(python, script, *arguments):
    """Runs a script of `fixtures` under another environment's interpreter."""
    command = [python, FIXTURES / script, *arguments]
    with importable_checkout() as variables:
        variables["OMP_NUM_THREADS"] = "1"
        done = subprocess.run(command, capture_output=True, text=True, env=variables, timeout=500)
    assert done.returncode == 0, done.stdout + done.stderr
