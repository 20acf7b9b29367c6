"""A server that lasts for one command, so that an agent's file can be tested with none running."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from antiphon.realtime.agents.file import read_agent_files

_STOP_S = 15
# A test call must not reach the operator's receiver as if it were a real one.
_FLAGS = "--host 127.0.0.1 --port 0 --log-level info --log-format text --no-send-reports".split()


@contextmanager
def own_server(agent: Path) -> Iterator[str]:
    """Yields its URL. Its models are those that ANTIPHON_CONFIG and the other variables choose."""
    read_agent_files([agent])
    click.echo(f"Starting a server for {agent}.", err=True)
    command = [sys.executable, "-m", "antiphon.cli", "serve", "--agent", str(agent), *_FLAGS]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "server.log"
        with log.open("wb") as output:
            server = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            while not (ready := re.search(r"ready at (\S+)\s", _text(log))):
                if server.poll() is not None:
                    raise click.ClickException(f"the server did not start:\n{_text(log).strip()}")
                time.sleep(0.1)
            try:
                yield ready[1]
            finally:
                for warning in re.findall(r" (?:WARNING|ERROR) (.*)", _text(log)):
                    click.echo(f"The server warned: {warning}", err=True)
        finally:
            server.terminate()
            try:
                server.wait(_STOP_S)
            except subprocess.TimeoutExpired:
                server.kill()


def _text(log: Path) -> str:
    return log.read_text("utf-8", "replace")
