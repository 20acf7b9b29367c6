import socket
from contextlib import closing

import pytest

from tests.clients.doubles import ScriptedServer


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
