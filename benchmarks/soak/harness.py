"""Starts the server under test, reads its vital signs, and prints tables."""

import asyncio
import json
import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import click


@dataclass(frozen=True)
class Reading:
    rss_mb: float
    tasks: int
    descriptors: int
    cpu_s: float
    failures: int
    measured: dict[str, list[float]]
    """Seconds, by the name of the measure, since the reading before."""

    def vitals(self) -> tuple[str, int, int]:
        return f"{self.rss_mb:.1f}", self.tasks, self.descriptors


VITALS = ("RSS, MiB", "Tasks", "Descriptors")
_SETTLE_S = 3


@dataclass(frozen=True)
class Server:
    url: str
    log_path: Path

    async def read(self) -> Reading:
        """The sum over the server's processes. Each has a probe beside the log."""
        total = Counter[str]()
        measured = defaultdict[str, list[float]](list)
        for probe in self.log_path.parent.glob("*.probe"):
            try:
                reader, writer = await asyncio.open_unix_connection(probe)
            except OSError:
                log = self.log_path.read_text()
                raise click.ClickException(f"the server died:\n{log[-2000:]}") from None
            reading = json.loads(await reader.read())
            writer.close()
            for name, values in reading.pop("measured").items():
                measured[name] += values
            total.update(reading)
        return Reading(**total, measured=measured)

    async def settled(self) -> Reading:
        """A reading once the calls that have ended are cleared away."""
        await asyncio.sleep(_SETTLE_S)
        return await self.read()

    def tracebacks(self) -> int:
        return self.log_path.read_text().count("Traceback (most recent call last)")


@asynccontextmanager
async def running_server(
    models: str, slots: int, silero: bool = True, workers: int = 1
) -> AsyncIterator[Server]:
    command = [sys.executable, "-m", "benchmarks.soak.server", f"--workers={workers}"]
    command += [f"--models={models}", f"--slots={slots}", f"--silero={silero}"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log"
        with path.open("w") as log:
            process = await asyncio.create_subprocess_exec(*command, folder, stderr=log)
        try:
            while not (ready := re.search(r"ready at http(\S+)", path.read_text())):
                if process.returncode is not None:
                    raise click.ClickException(f"the server did not start:\n{path.read_text()}")
                await asyncio.sleep(0.1)
            yield Server(f"ws{ready[1]}", path)
        finally:
            if process.returncode is None:
                process.terminate()
            await process.wait()
            _, found, rest = path.read_text().partition("Traceback (most recent call last)")
            if found:
                print(f"The server's first error:\n{found}{rest[:4000]}", file=sys.stderr)


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(heads)} |\n|{'---|' * len(heads)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)
