"""OpenTelemetry spans for a call, its turns, their stages and its tools. Needs the `otel` extra.

Like the logs, spans hold ids, outcomes and times, and never what was said.
"""

import importlib
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio.to_thread
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace import Span, StatusCode, Tracer, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from antiphon.engine.errors import SetupError
from antiphon.engine.jobs import Failure
from antiphon.engine.session import outputs
from antiphon.engine.session.commands import Command
from antiphon.realtime.telemetry import logs

# Stages overlap and repeat, so each span shows a stage's share of the wait, in this order.
_STAGE_ORDER = ("asr", "endpoint", "tool", "llm", "tts")
_MOST_OPEN_TOOLS = 64


@asynccontextmanager
async def open_tracer() -> AsyncIterator[Tracer]:
    """Exports from a thread of its own, to wherever the standard OTEL_* variables say."""
    named = Resource.create({"service.name": "antiphon"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=named)
    provider.add_span_processor(BatchSpanProcessor(_exporter()))
    try:
        yield provider.get_tracer("antiphon")
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(provider.shutdown)


def _exporter() -> SpanExporter:
    wanted = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get(
        "OTEL_EXPORTER_OTLP_PROTOCOL", ""
    )
    kind = "grpc" if wanted.strip() == "grpc" else "http"
    try:
        module = importlib.import_module(f"opentelemetry.exporter.otlp.proto.{kind}.trace_exporter")
    except ImportError as error:
        package = f"opentelemetry-exporter-otlp-proto-{kind}"
        raise SetupError(f"--otel over {kind} needs a package: pip install {package}") from error
    exporter: SpanExporter = module.OTLPSpanExporter()
    return exporter


class CallTrace:
    """Owns one call's open spans."""

    def __init__(self, tracer: Tracer, call_id: str) -> None:
        self._tracer = tracer
        self._call_id = call_id
        parent = TraceContextTextMapPropagator().extract({"traceparent": logs.traceparent.get()})
        self._call = tracer.start_span("call", parent, attributes={"session.id": call_id})
        self._started_ns: dict[str, int] = {}
        """For open responses. A turn's span starts once it is known when the caller finished."""
        self._turns: dict[str, Span] = {}
        self._tools: dict[str, Span] = {}

    def on_command(self, command: Command) -> None:
        """Everything worth a span shows in the outputs."""

    def on_output(self, output: outputs.Output) -> None:
        match output:
            case outputs.ResponseStarted(response_id):
                self._started_ns[response_id] = time.time_ns()
            case outputs.TurnTiming(response_id, stages):
                self._add_stages(response_id, stages)
            case outputs.ResponseDone():
                self._end_turn(output)
            case outputs.OutputDone(item) if item.kind == "call":
                if len(self._tools) < _MOST_OPEN_TOOLS:
                    self._tools[item.call_id] = self._start("execute_tool", self._call)
                    self._tools[item.call_id].set_attributes(
                        {
                            "gen_ai.operation.name": "execute_tool",
                            "gen_ai.tool.name": item.name,
                            "gen_ai.tool.call.id": item.call_id,
                        }
                    )
            case outputs.ItemDone(item) if item.kind == "result" and item.call_id in self._tools:
                self._tools.pop(item.call_id).end()
            case Failure(stage, message):
                self._call.add_event("failure", {"stage": stage, "message": message})

    async def finish(self, reason: str) -> None:
        self._call.set_attribute("antiphon.end_reason", reason)
        for span in (*self._turns.values(), *self._tools.values(), self._call):
            span.end()

    def _add_stages(self, response_id: str, stages: dict[str, float]) -> None:
        at_ns = time.time_ns() - round(sum(stages.values()) * 1e9)
        turn = self._start("turn", self._call, at_ns)
        self._turns[response_id] = turn
        for stage in _STAGE_ORDER:
            if stage in stages:
                span = self._start(stage, turn, at_ns)
                at_ns += round(stages[stage] * 1e9)
                span.end(at_ns)

    def _end_turn(self, done: outputs.ResponseDone) -> None:
        started_ns = self._started_ns.pop(done.response_id)
        turn = self._turns.pop(done.response_id, None) or self._start(
            "turn", self._call, started_ns
        )
        turn.set_attributes(
            {
                "gen_ai.operation.name": "chat",
                "gen_ai.conversation.id": self._call_id,
                "gen_ai.response.id": done.response_id,
                "gen_ai.usage.input_tokens": done.usage.input_tokens,
                "gen_ai.usage.output_tokens": done.usage.output_tokens,
                "antiphon.outcome": done.outcome,
            }
        )
        if done.failure:
            turn.set_status(StatusCode.ERROR, done.failure.message)
        turn.end()

    def _start(self, name: str, parent: Span, at_ns: int | None = None) -> Span:
        return self._tracer.start_span(name, set_span_in_context(parent), start_time=at_ns)
