"""What `/metrics` reports."""

from collections.abc import Iterable
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from antiphon.engine.jobs import Failure
from antiphon.engine.session import outputs

_SECONDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.65, 0.9, 1.2, 1.5, 2.5, 5, 10)
_REFUSALS = """full busy loading draining invalid_api_key unverified_carrier foreign_origin
foreign_host unverified_sip""".split()
_STAGES = "asr llm prefill tts duplex overlap session client_event write recording".split()
_OVERLAPS = "speech_onset interruption backchannel noise answer protected closed commit".split()


class Metrics:
    """Owns one server's series, in a registry of their own."""

    def __init__(self) -> None:
        registry = CollectorRegistry()
        self.registry = registry
        ProcessCollector("antiphon", registry=registry)

        def counter(name: str, meaning: str, *labels: str, known: Iterable[str] = ()) -> Counter:
            made = Counter(name, meaning, labels, "antiphon", registry=registry)
            # Prometheus sees no increase in a series that first appears with the value 1.
            for value in known:
                made.labels(value)
            return made

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(name, meaning, (), "antiphon", registry=registry)

        def seconds(name: str, meaning: str, *labels: str) -> Histogram:
            name += "_seconds"
            return Histogram(name, meaning, labels, "antiphon", registry=registry, buckets=_SECONDS)

        self.sessions = gauge("sessions", "Calls in progress.")
        self.queue_depth = gauge("queue_depth", "Model calls that wait for a lane.")
        self.sessions_total = counter("sessions_started", "Calls admitted.")
        self.refusals = counter(
            "refusals", "Calls and requests turned away.", "reason", known=_REFUSALS
        )
        self.errors = counter("errors", "Failures, by where they happened.", "stage", known=_STAGES)
        self._responses = counter(
            "responses", "Responses, by how they ended.", "outcome", known=get_args(outputs.Outcome)
        )
        self._overlaps = counter(
            "overlaps", "Decisions on sounds over a reply.", "reason", known=_OVERLAPS
        )
        self._drafts = counter(
            "drafts",
            "Replies begun in a pause, by their fate.",
            "state",
            known=("started", "used", "withdrawn"),
        )
        self._reply = seconds("reply", "Caller's last sound to the reply's first.", "stage")
        self._measured = {
            "stop": seconds("barge_in_stop", "Speech onset to the end of the reply's audio."),
            "underrun": seconds("underrun", "Gaps in playback because audio came late."),
            "continuation_lateness": seconds("continuation_lateness", "Silence past its deadline."),
            "input_lag": seconds("input_lag", "Arrival of audio to the duplex model's step."),
        }

    def observe(self, output: outputs.Output) -> None:
        match output:
            case outputs.Measured(name, value):
                self._measured[name].observe(value)
            case outputs.TurnTiming(_, stages):
                # The wait for a tool's answer says nothing about this server's own speed.
                own = stages | {"total": sum(stages.values())}
                times = {"tool": stages["tool"]} if "tool" in stages else own
                for stage, value in times.items():
                    self._reply.labels(stage).observe(value)
            case outputs.DraftChanged(state):
                self._drafts.labels(state).inc()
            case outputs.ResponseDone():
                self._responses.labels(output.outcome).inc()
            case outputs.OverlapDecided(_, _, reason):
                self._overlaps.labels(reason).inc()
            case Failure(stage):
                self.errors.labels(stage).inc()
