"""A first call with nothing to set up: starts a server, asks it a question, and offers the page."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click
import httpx

from antiphon.demos.realtime_duplex_demo import talk

HOST = "127.0.0.1"


@click.command()
@click.option("--say", default="What is the capital of France?", show_default=True)
@click.option("--output-dir", default="out", show_default=True)
def main(say: str, output_dir: str) -> None:
    """Start a server, speak one question to it, save the answer, and then serve the page."""
    click.echo("Starting a server. The first start downloads and converts the models.")
    with running_server() as url:
        flags = ["--url", url, "--say", say, "--output-dir", output_dir, "--require-audio"]
        talk.main(flags, standalone_mode=False)
        # This waits only at a terminal, so a script goes straight on.
        click.pause(f"\nNow open {url} and book a table. Press any key to stop the server.")


@contextmanager
def running_server() -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        port = probe.getsockname()[1]
    # It shares this terminal: progress bars and errors show, but a log would cut into captions.
    command = [sys.executable, "-m", "antiphon.cli", "serve", "--host", HOST, "--port", str(port)]
    # A larger machine would choose Parakeet, which more than triples the first download.
    environment = {"ANTIPHON_ASR": "openai/whisper-base", **os.environ}
    server = subprocess.Popen([*command, "--log-level", "warning"], env=environment)
    try:
        url = f"http://{HOST}:{port}"
        wait_until_healthy(server, url)
        yield url
    finally:
        server.terminate()
        try:
            server.wait(timeout=15)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


def wait_until_healthy(server: subprocess.Popen[bytes], url: str) -> None:
    """Has no deadline, because a download takes as long as it takes."""
    with httpx.Client(trust_env=False) as http:
        while server.poll() is None:
            with suppress(httpx.TransportError):
                if http.get(f"{url}/health").is_success:
                    return
            time.sleep(0.25)
    raise click.ClickException(f"the server exited with status {server.returncode} while starting")


if __name__ == "__main__":
    main()
