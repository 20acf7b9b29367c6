"""Copies a replica's metrics into Ray's, since a scrape of `/metrics` reaches one replica only."""

import anyio
from prometheus_client import CollectorRegistry
from ray.serve.metrics import Gauge

_PERIOD_S = 5


async def export_metrics(registry: CollectorRegistry) -> None:
    """Every series goes as a gauge with its own name and value, which PromQL reads alike."""
    gauges: dict[str, Gauge] = {}
    while True:
        for family in registry.collect():
            for sample in family.samples:
                if sample.name.endswith("_created"):
                    continue
                if sample.name not in gauges:
                    labels = tuple(sample.labels)
                    gauges[sample.name] = Gauge(sample.name, family.documentation, labels)
                gauges[sample.name].set(sample.value, dict(sample.labels))
        await anyio.sleep(_PERIOD_S)
