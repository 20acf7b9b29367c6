import functools
import socket
from contextlib import closing

import httpx
import numpy as np
import pytest

from tests.clients.doubles import ScriptedServer
from tests.server_process import server_process

# These fixtures need a model or a browser, so a test that uses one is slow without being marked.
SLOW_FIXTURES = {"real_server", "llm_folder", "reader", "chromium"}


def pytest_collection_modifyitems(items):
    """Runs the long files first, then the others that have a slow test, and the quick ones last.

    In this order, no process is left to finish a long file alone. The very first files are those
    that need no default model, which a new machine is still fetching.
    """
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}

    def place(item):
        if long := item.get_closest_marker("long"):
            return 1 if long.kwargs.get("default_models", True) else 0
        return 2 if item.path in slow_files else 3

    items.sort(key=place)


def pytest_itemcollected(item):
    if SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def real_server():
    """The default models behind a real socket."""
    with server_process("--max-sessions", 16) as server:
        yield server


@pytest.fixture(scope="session")
def voiced(real_server):
    """Text as float32 speech at 24 kHz, the same on every run."""

    @functools.cache
    def speak(text):
        request = {"input": text, "response_format": "pcm", "seed": 1}
        response = httpx.post(f"{real_server.http_url}/v1/audio/speech", json=request, timeout=120)
        response.raise_for_status()
        return np.frombuffer(response.content, "<i2").astype(np.float32) / 32768

    return lambda text: speak(text).copy()


@pytest.fixture
def scripted():
    with closing(ScriptedServer()) as server:
        yield server


@pytest.fixture
def dead_url():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"ws://127.0.0.1:{holder.getsockname()[1]}/v1/duplex"
