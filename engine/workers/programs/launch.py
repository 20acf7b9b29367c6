"""Starts a worker: `python launch.py PROGRAM`. A file, since its package is not installed."""

import importlib
import os
import sys
import types
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).resolve().parent
    # On the search path, these files would shadow any library of the same name.
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != str(folder)]
    package = sys.modules["antiphon"] = types.ModuleType("antiphon")
    package.__path__ = [str(folder.parents[2])]
    importlib.import_module("antiphon.engine.workers.programs.host").serve(sys.argv[1])
