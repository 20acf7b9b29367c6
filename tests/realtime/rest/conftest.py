import socket
import threading
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import openai
import pytest
import uvicorn
from starlette.applications import Starlette

from antiphon.engine.audio.vad import SileroVad
from antiphon.realtime.cluster.board import Board
from antiphon.realtime.rest.routes import ROUTES
from antiphon.realtime.settings import RestSettings
from tests.engine import real


@contextmanager
def running(speaker=None, recognizer=None, **limits):
    app = Starlette(routes=ROUTES)
    app.state.settings = RestSettings(**limits)
    app.state.board, app.state.rest_requests = Board(), 0
    app.state.stages = SimpleNamespace(
        speaker=speaker,
        recognizer=recognizer,
        vad=SileroVad(),
        compute=real.compute(),
        model_names=("first", "second"),
    )
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        url = f"http://127.0.0.1:{address[1]}/v1"
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
                sdk = openai.OpenAI(base_url=url, api_key="unused", max_retries=0)
                yield SimpleNamespace(http=http, sdk=sdk, address=address, state=app.state)
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="package")
def server():
    """With the real models."""
    with running(real.speaker(), real.recognizer()) as server:
        yield server


@pytest.fixture
def serve():
    """Starts a server with the stages and limits that a test chooses."""
    with ExitStack() as stack:
        yield lambda *stages, **limits: stack.enter_context(running(*stages, **limits))


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait
