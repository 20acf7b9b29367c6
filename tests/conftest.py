import functools

import httpx
import numpy as np
import pytest

from tests.server_process import server_process

# A test is slow if it needs a model, a browser, a cluster or an environment of its own. These say
# so for whole groups, and `@pytest.mark.slow` does for any other test.
SLOW_FIXTURES = {"real_server", "llm_folder", "reader", "chromium"}
SLOW_PATHS = (
    "tests/acoustic/",
    "tests/backends/test_minicpm",
    "tests/backends/test_qwen3",
    "tests/backends/test_remote.py::test_an_endpoint_that_is_down",
    "tests/backends/test_set_up.py::test_a_factory",
    "tests/backends/test_set_up.py::test_an_environment",
    "tests/backends/test_torch_llm.py",
    "tests/clients/test_agent_tool.py",
    "tests/cluster/test_cluster.py",
    "tests/recordings/test_recording.py::test_every_part",
    "tests/recordings/test_whisper.py",
    "tests/rest/test_limits.py::test_a_small_file",
    "tests/rest/test_speech.py",
    "tests/rest/test_transcriptions.py",
    "tests/stock/",
    "tests/tts/test_commands.py",
    "tests/tts/test_piper.py",
)

# These files take a minute or more each. They start first, so that no process is left to finish
# one alone. The first few need no default model, which a new machine is still fetching.
LONGEST_FILES = (
    "tests/session/test_interleavings.py",
    "tests/backends/test_moshi.py",
    "tests/backends/test_qwen3_tts.py",
    "tests/cluster/test_cluster.py",
    "tests/backends/test_minicpm.py",
    "tests/acoustic/test_recognition.py",
    "tests/clients/test_clinic_agent.py",
    "tests/backends/test_qwen3_asr.py",
    "tests/stock/test_chat_server.py",
    "tests/stock/test_frameworks.py",
    "tests/backends/test_torch_llm.py",
    "tests/ways_in/test_real_server.py",
)


def pytest_collection_modifyitems(items):
    """The longest files, then the others that have a slow test, and the quick ones last."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}

    def place(item):
        file = item.nodeid.partition("::")[0]
        rank = LONGEST_FILES.index(file) if file in LONGEST_FILES else len(LONGEST_FILES)
        return rank, item.path not in slow_files

    items.sort(key=place)


def pytest_itemcollected(item):
    if item.nodeid.startswith(SLOW_PATHS) or SLOW_FIXTURES.intersection(item.fixturenames):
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
