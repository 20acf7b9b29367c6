"""Starts a worker: `python launch.py PROGRAM`. A file, since its package is not installed."""

import importlib
import os
import sys
import types

if __name__ == "__main__":
    folder = os.path.dirname(os.path.realpath(__file__))
    # On the search path, these files would shadow any library of the same name.
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    package = types.ModuleType("antiphon_worker")
    sys.modules["antiphon_worker"] = package
    package.__path__ = [folder]
    importlib.import_module("antiphon_worker.host").serve(sys.argv[1])
