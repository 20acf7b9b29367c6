"""Runs every benchmark that needs only the default models, one after another.

It takes about half an hour, and should have the machine to itself. Each part is printed with its
own command, and one that fails does not stop the rest.
"""

import subprocess
import sys
import time
from pathlib import Path

import click

from benchmarks import turn_latency


def parts(requests: tuple[Path, ...], limit: int, picture: Path) -> list[list[str]]:
    clips = [word for path in requests for word in ("--requests", str(path))]
    return [
        ["turn_latency", *clips, "-n", str(limit), "--picture", str(picture)],
        ["sharing", *clips, *"--callers 1 --callers 3 --callers 6 --callers 12".split()],
        ["ways_in", *clips, "-n", str(min(limit, 8)), "--cpu-s", "6"],
        ["knowledge"],
        "voicemail --at-once 2".split(),
        ["first_byte"],
        "chunk_policies --rounds 3".split(),
        "cadence --units 20".split(),
        "cadence --continuous --units 250".split(),
        "soak phones --calls 8 --calls 24 --seconds 6".split(),
        "soak phones --callers talking --calls 42 --seconds 6 --workers 2".split(),
        "soak crowd --model cascade --sessions 200 --seconds 10".split(),
        "soak drops".split(),
        "soak sip-calls".split(),
        "soak hour".split(),
        "soak long-call --real-models".split(),
    ]


@click.command(help=__doc__, params=turn_latency.main.params)
def main(requests: tuple[Path, ...], limit: int, picture: Path) -> None:
    failed = []
    for name, *arguments in parts(requests, limit, picture):
        command = ["-m", f"benchmarks.{name}", *arguments]
        print("\n$ python", *command, flush=True)
        began = time.monotonic()
        if subprocess.run([sys.executable, *command]).returncode:
            failed.append(name)
        print(f"({time.monotonic() - began:.0f} s)", flush=True)
    if failed:
        raise click.ClickException(f"these failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
