"""Runs one stage in this process, and prints its lines. It survives any missing package."""

import gc
import importlib
import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Stage:
    name: str
    device: str
    tiny: bool
    streams: list[int]
    llm: str | None
    tts_python: str
    folder: Path
    """For files that one stage leaves to the next."""
    failed: bool = False

    def say(self, what: str, text: str) -> None:
        print(f"{self.name:6} {what:22} {text}", flush=True)

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """A failure in the block is printed in place of its lines, and the stage goes on."""
        # A graph that is collected during another's capture would spoil that capture.
        gc.collect()
        try:
            yield
        except ModuleNotFoundError as error:
            package = error.name.partition(".")[0] if error.name else f"({error})"
            self.say(what, f"skipped: {sys.executable} lacks the package {package}")
        except Exception as error:
            self.failed = True
            traceback.print_exc()
            cause = str(error).strip().partition("\n")[0]
            self.say(what, f"FAILED: {type(error).__name__}: {cause}")


def main(name: str, options: dict) -> None:
    given = {key: options[key] for key in ("device", "tiny", "streams", "llm", "tts_python")}
    stage = Stage(name, folder=Path(options["folder"]), **given)
    with stage.attempt("the rest"):
        importlib.import_module(f"benchmarks.gpu.{name}").run(stage)
    sys.exit(stage.failed)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
