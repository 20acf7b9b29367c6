"""The example agent's tool, through a real server whose chat endpoint is scripted."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner

from antiphon.clients import write_wav
from antiphon.clients.evaluation.scenarios import MONOLOGUE
from antiphon.demos import barge_in_agent
from tests.server_process import server_process

pytestmark = pytest.mark.slow


class ChatEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]
        if last["role"] == "tool":
            delta = {"content": f"It is {last['content']}."}
        elif "story" not in last["content"].lower():
            function = {"name": "local_time", "arguments": '{"zone": "UTC"}'}
            delta = {"tool_calls": [{"index": 0, "id": "call_1", "function": function}]}
        else:
            delta = {"content": MONOLOGUE}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        chunk = json.dumps({"choices": [{"delta": delta, "finish_reason": "stop"}]})
        self.wfile.write(f"data: {chunk}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server_with_tools():
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatEndpoint) as endpoint:
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        llm = ["--llm-url", f"http://127.0.0.1:{endpoint.server_port}/v1", "--llm-model", "script"]
        with server_process(*llm, env={"ANTIPHON_API_KEY": "the-key-for-this-test"}) as server:
            yield server
        endpoint.shutdown()


def test_the_interrupted_agent_answers_with_its_tool(server_with_tools, voiced, tmp_path):
    files = [str(tmp_path / "first.wav"), str(tmp_path / "second.wav")]
    for file, question in zip(files, barge_in_agent.QUESTIONS, strict=True):
        write_wav(file, voiced(question))
    flags = ["--url", server_with_tools.ws_url, "--api-key", "the-key-for-this-test"]
    result = CliRunner().invoke(barge_in_agent.main, [*flags, *files])
    assert result.exit_code == 0, result.output
    story = r"The river.*\[interrupted\].*\[tool: local_time.*It is \w+day, \d\d:\d\d"
    assert re.search(story, result.output, re.DOTALL), result.output
