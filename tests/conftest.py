import functools
import socket
from contextlib import closing

import httpx
import numpy as np
import pytest

from tests.clients.doubles import ScriptedServer
from tests.server_process import server_process

# A test is slow if it needs a model, a browser, a cluster or an environment of its own. These say
# so for whole groups, and `@pytest.mark.slow` does for any other test.
SLOW_FIXTURES = {"real_server", "llm_folder", "reader", "chromium"}
SLOW_PATHS = (
    "tests/e2e/acoustic/",
    "tests/engine/duplex/test_minicpm",
    "tests/engine/asr/test_qwen3_asr.py",
    "tests/engine/tts/test_qwen3_tts.py",
    "tests/engine/runtime/test_remote_speech.py::test_an_endpoint_that_is_down",
    "tests/engine/loading/test_set_up.py::test_a_factory",
    "tests/engine/loading/test_set_up.py::test_an_environment",
    "tests/engine/llm/test_torch_llm.py",
    "tests/e2e/real_server/test_agent_tool.py",
    "tests/realtime/ray/test_cluster.py",
    "tests/engine/asr/test_recording.py::test_every_part",
    "tests/engine/asr/test_whisper.py",
    "tests/realtime/rest/test_limits.py::test_a_small_file",
    "tests/realtime/rest/test_speech.py",
    "tests/realtime/rest/test_transcriptions.py",
    "tests/e2e/stock/",
    "tests/cli/test_speech_commands.py",
    "tests/engine/tts/test_piper.py",
)

# These files take a minute or more each. They start first, so that no process is left to finish
# one alone. The first few need no default model, which a new machine is still fetching.
LONGEST_FILES = (
    "tests/engine/session/test_interleavings.py",
    "tests/engine/duplex/test_moshi.py",
    "tests/engine/tts/test_qwen3_tts.py",
    "tests/realtime/ray/test_cluster.py",
    "tests/engine/duplex/test_minicpm.py",
    "tests/e2e/acoustic/test_recognition.py",
    "tests/demos/test_clinic_agent.py",
    "tests/engine/asr/test_qwen3_asr.py",
    "tests/e2e/stock/test_chat_server.py",
    "tests/e2e/stock/test_frameworks.py",
    "tests/engine/llm/test_torch_llm.py",
    "tests/e2e/real_server/test_ways_in.py",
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
