"""The metrics of all the workers of one server, added up."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from prometheus_client import Metric, ProcessCollector
from prometheus_client.multiprocess import MultiProcessCollector


def keep_in(folder: Path) -> None:
    """Processes that start after this keep their counts in files, which outlive them."""
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)


@dataclass(frozen=True)
class AllWorkers:
    """A Prometheus collector."""

    pids: Sequence[int]
    gauges: Mapping[str, float]
    """By name. These tell of the present, so the files of dead workers must not count."""

    def collect(self) -> Iterator[Metric]:
        for family in MultiProcessCollector(None).collect():  # type: ignore[no-untyped-call]
            if family.name in self.gauges:
                family.samples = []
                family.add_sample(family.name, {}, self.gauges[family.name])
            yield family
        yield from self._processes()

    def _processes(self) -> Iterator[Metric]:
        totals: dict[str, Metric] = {}
        for pid in self.pids:
            for family in ProcessCollector("antiphon", pid.__int__, registry=None).collect():
                if (total := totals.setdefault(family.name, family)) is not family:
                    values = (total.samples[0].value, family.samples[0].value)
                    combine = min if family.name.endswith("start_time_seconds") else sum
                    total.samples = [total.samples[0]._replace(value=combine(values))]
        yield from totals.values()
