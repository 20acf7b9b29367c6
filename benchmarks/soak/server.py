"""The server under test. It answers each line on its standard input with a line about itself."""

import asyncio
import json
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import click
import psutil

from antiphon.engine.jobs import Failure
from antiphon.engine.loading import open_stages
from antiphon.engine.session import outputs
from antiphon.engine.stages import Stages
from antiphon.realtime.server import serve
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.telemetry import logs
from antiphon.realtime.telemetry.metrics import Metrics
from benchmarks.soak.stages import open_scripted


class Probe:
    def __init__(self) -> None:
        self._measured: dict[str, list[float]] = defaultdict(list)
        self._failures = 0

    def tap_metrics(self) -> None:
        """The histograms of `/metrics` are too coarse for a percentile."""
        observe = Metrics.observe

        def observe_and_keep(metrics: Metrics, output: outputs.Output) -> None:
            if isinstance(output, outputs.Measured):
                self._measured[output.name].append(output.seconds)
            self._failures += isinstance(output, Failure)
            observe(metrics, output)

        Metrics.observe = observe_and_keep

    def answer(self) -> None:
        if not sys.stdin.readline():
            raise SystemExit("the benchmark has gone")
        process = psutil.Process()
        reading = {
            "rss_mb": process.memory_info().rss / 2**20,
            "tasks": len(asyncio.all_tasks()),
            "descriptors": process.num_fds(),
            "cpu_s": time.process_time(),
            "failures": self._failures,
            "measured": self._measured,
        }
        print(json.dumps(reading), flush=True)
        self._measured.clear()


@click.command()
@click.option("--models", type=click.Choice(["cascade", "native", "real"]), required=True)
@click.option("--silero", type=bool, required=True)
@click.option("--slots", type=int, required=True)
def main(models: str, silero: bool, slots: int) -> None:
    probe = Probe()
    probe.tap_metrics()

    @asynccontextmanager
    async def load(settings: ServerSettings) -> AsyncIterator[Stages]:
        scripted = open_scripted(settings, models == "native", silero)
        async with open_stages(settings) if models == "real" else scripted as stages:
            asyncio.get_running_loop().add_reader(sys.stdin, probe.answer)
            yield stages

    logs.configure("info", "text")
    # Dropped duplex calls wait this long, so it is also how long the server takes to settle.
    settings = ServerSettings(
        port=0, max_sessions=slots, refuse_when_busy=False, resume_grace_s=2, drain_s=0
    )
    anyio.run(serve, settings, load)


if __name__ == "__main__":
    main()
