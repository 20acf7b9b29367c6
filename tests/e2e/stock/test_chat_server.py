"""--llm-url against a real chat server, `transformers serve`."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil
import pytest
from huggingface_hub import snapshot_download
from openai import OpenAI

from tests.e2e.calls import PATIENT
from tests.e2e.stock.test_openai_sdk import joined, spoken_turn
from tests.server_process import server_process

pytestmark = [pytest.mark.slow, pytest.mark.long]

_OFFLINE = ("OFFLINE", "DISABLE_UPDATE_CHECK", "DISABLE_TELEMETRY")


@pytest.fixture
def chat_server(tmp_path):
    files = ["*.json", "model.safetensors", "merges.txt"]
    model = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", model]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    offline = {f"HF_HUB_{name}": "1" for name in _OFFLINE}
    with (tmp_path / "chat.log").open("w") as log:
        process = subprocess.Popen(command, env=os.environ | offline, stdout=log, stderr=log)
    try:
        while not answers(f"http://127.0.0.1:{port}/health"):
            assert process.poll() is None, (tmp_path / "chat.log").read_text()
            time.sleep(0.2)
        yield "--llm-url", f"http://127.0.0.1:{port}/v1", "--llm-model", model
    finally:
        # It runs the model in a process of its own.
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
        process.wait()


def answers(url):
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False


def test_a_real_chat_server_writes_the_replies_and_survives_a_cancel(chat_server, recording):
    with server_process(*chat_server, *PATIENT) as server:
        client = OpenAI(api_key="any", websocket_base_url=f"{server.ws_url}/v1")
        with client.realtime.connect(model="any") as connection:
            connection.session.update(session={"type": "realtime", "max_output_tokens": 16})
            events = spoken_turn(connection, recording())
            assert "Paris" in joined(events, "response.output_audio_transcript.delta")
            assert events[-1].response.usage.output_tokens > 0

            story = {"role": "user", "content": [{"type": "input_text", "text": "Tell a story."}]}
            connection.conversation.item.create(item={"type": "message", **story})
            text = {"output_modalities": ["text"]}
            connection.response.create(response=text | {"max_output_tokens": 200})
            next(event for event in connection if event.type == "response.output_text.delta")
            connection.response.cancel()
            connection.response.create(response=text | {"max_output_tokens": 3})
            endings = (event.response for event in connection if event.type == "response.done")
            assert [next(endings).status, next(endings).status] == ["cancelled", "incomplete"]
