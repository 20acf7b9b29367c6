import functools

import httpx
import numpy as np
import pytest

from tests.server_process import server_process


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
