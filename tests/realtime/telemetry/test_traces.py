"""`--otel`, against a collector on a loopback port."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from antiphon.engine.errors import SetupError, StageError
from antiphon.engine.llm.base import ToolCall
from antiphon.realtime.telemetry.tracing import open_tracer
from tests.doubles.caller import DONE, tool_result
from tests.doubles.stages import replying
from tests.realtime.sockets import serving


@pytest.fixture
def spans(monkeypatch):
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                received.extend(span for scope in resource.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{collector.server_port}/v1/traces"
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
        yield received
        collector.shutdown()


@pytest.mark.anyio
async def test_each_turn_stage_and_tool_has_a_span_and_no_words(spans):
    script = replying([ToolCall("a", "look", "{}")], "Swordfish.", [StageError("down")])
    async with serving(script, otel=True) as server, server.call() as caller:
        await caller.speak("the weather please")
        await caller.until(DONE)
        await caller.send("conversation.item.create", item=tool_result("a"))
        await caller.reply()
        await caller.reply()
    (call,) = [span for span in spans if span.name == "call"]

    def children(parent):
        return [span for span in spans if span.parent_span_id == parent.span_id]

    assert [span.name for span in children(call)] == ["turn", "execute_tool", "turn", "turn"]
    *_, answered, failed = children(call)
    assert [span.name for span in children(answered)] == ["asr", "endpoint", "tool", "llm", "tts"]
    assert "llm failed" in failed.status.message
    assert not any(word in str(spans) for word in ("weather", "Swordfish", "Sunny"))


@pytest.mark.anyio
async def test_a_call_joins_its_clients_trace_and_its_tools_follow_the_conventions(spans):
    headers = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
    script = replying([ToolCall("a", "look", "{}")])
    async with serving(script, otel=True) as server, server.call(headers=headers) as caller:
        await caller.reply()
    named = {span.name: span for span in spans}
    assert (named["call"].trace_id.hex(), named["call"].parent_span_id.hex()) == (
        "ab" * 16,
        "cd" * 8,
    )
    tool = {each.key: each.value.string_value for each in named["execute_tool"].attributes}
    assert (tool["gen_ai.operation.name"], tool["gen_ai.tool.call.id"]) == ("execute_tool", "a")


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("variable", "value", "name"),
    [
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=desk", "desk"),
        ("OTEL_RESOURCE_ATTRIBUTES", "region=north", "antiphon"),
        ("OTEL_SERVICE_NAME", "desk", "desk"),
    ],
)
async def test_the_operator_may_name_the_service(variable, value, name, spans, monkeypatch):
    monkeypatch.setenv(variable, value)
    async with open_tracer() as tracer:
        assert tracer.resource.attributes["service.name"] == name


@pytest.mark.anyio
async def test_grpc_without_its_package_stops_the_start_and_loses_no_spans(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.grpc.trace_exporter", None)
    with pytest.raises(SetupError, match=r"pip install .*-grpc"):
        async with open_tracer():
            pass
