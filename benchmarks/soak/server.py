"""The server under test. Each process reports on itself to whoever connects to its probe."""

import asyncio
import json
import os
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import click
import psutil

from antiphon.engine.jobs import Failure
from antiphon.engine.loading import open_stages
from antiphon.engine.session import outputs
from antiphon.engine.stages import Stages
from antiphon.realtime import supervisor
from antiphon.realtime.phone.carriers.line import CarrierLine
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.telemetry import logs
from antiphon.realtime.telemetry.metrics import Metrics
from benchmarks.soak.stages import open_scripted
from tests.server_process import free_port

_TIMER_S = 0.05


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

    def tap_telephones(self) -> None:
        """The server cannot see how long a frame lay in its socket, so the caller dates each."""
        receive = CarrierLine.take_frame

        async def receive_and_time(line: CarrierLine, frame: str) -> None:
            await receive(line, frame)
            if due := frame.partition('"due":')[2].partition(",")[0]:
                self._measured["heard"].append(time.monotonic() - float(due))

        CarrierLine.take_frame = receive_and_time

    def time_timers(self, due: float) -> None:
        now = time.monotonic()
        self._measured["timer"].append(now - due)
        asyncio.get_running_loop().call_later(_TIMER_S, self.time_timers, now + _TIMER_S)

    def answer(self, _: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        process = psutil.Process()
        reading = {
            "rss_mb": process.memory_info().rss / 2**20,
            "tasks": len(asyncio.all_tasks()),
            "descriptors": process.num_fds(),
            "cpu_s": time.process_time(),
            "failures": self._failures,
            "measured": self._measured,
        }
        writer.write(json.dumps(reading).encode())
        writer.close()
        self._measured.clear()


@asynccontextmanager
async def load(
    models: str, silero: bool, folder: Path, settings: ServerSettings
) -> AsyncIterator[Stages]:
    probe = Probe()
    probe.tap_metrics()
    probe.tap_telephones()
    probe.time_timers(time.monotonic())
    scripted = open_scripted(settings, models == "native", silero)
    async with (
        open_stages(settings) if models == "real" else scripted as stages,
        await asyncio.start_unix_server(probe.answer, folder / f"{os.getpid()}.probe"),
    ):
        yield stages


@click.command()
@click.option("--models", type=click.Choice(["cascade", "native", "real"]), required=True)
@click.option("--silero", type=bool, required=True)
@click.option("--slots", type=int, required=True)
@click.option("--workers", type=int, required=True)
@click.argument("folder", type=Path)
def main(models: str, silero: bool, slots: int, workers: int, folder: Path) -> None:
    logs.configure("info", "text")
    # Dropped duplex calls wait this long, so it is also how long the server takes to settle.
    settings = ServerSettings(
        port=(port := free_port()),
        sip_port=port,
        workers=workers,
        max_sessions=slots,
        refuse_when_busy=False,
        resume_grace_s=2,
        drain_s=0,
        phone_greeting="",
    )
    supervisor.run(settings, partial(load, models, silero, folder))


if __name__ == "__main__":
    main()
