"""Lets another process import this checkout, whether or not Antiphon is installed for it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@contextmanager
def importable_checkout() -> Iterator[dict[str, str]]:
    """The variables for a process that is to import `antiphon` and `benchmarks` from here."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "antiphon").symlink_to(ROOT)
        paths = [folder, str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
        yield os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
