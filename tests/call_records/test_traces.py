"""`--otel`, against a collector on a loopback port."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import ToolCall
from tests.doubles.caller import DONE, tool_result
from tests.doubles.stages import replying
from tests.wire.sockets import serving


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
