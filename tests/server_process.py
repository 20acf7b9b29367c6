"""`antiphon serve` as users run it, on a free loopback port."""

import contextlib
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class ServerProcess:
    process: subprocess.Popen
    port: int
    log_path: Path

    @property
    def http_url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def ws_url(self):
        return f"ws://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self.log_path.read_text()


def free_port():
    """A number that is free for both TCP and UDP, for a program that cannot pick its own."""
    while True:
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            # Below the ports that the system hands out, so that none takes it meanwhile.
            address = ("127.0.0.1", random.SystemRandom().randrange(21_000, 32_000, 2))
            with contextlib.suppress(OSError):
                tcp.bind(address)
                udp.bind(address)
                return address[1]


@contextlib.contextmanager
def server_process(
    *flags, env=None, command=("-m", "antiphon.cli", "serve"), timeout_s=550, launcher=()
):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("ANTIPHON_")}
    # On a large machine the server would otherwise fetch Parakeet. A flag still wins.
    if "--profile" not in flags:
        inherited["ANTIPHON_ASR"] = "openai/whisper-base"
    with tempfile.TemporaryDirectory() as folder:
        log_path = Path(folder) / "server.log"
        with log_path.open("w") as log:
            process = subprocess.Popen(
                [*launcher, sys.executable, *command, "--port", "0", *map(str, flags)],
                stdout=log,
                stderr=log,
                env=inherited | (env or {}),
            )
        try:
            deadline = time.monotonic() + timeout_s
            while not (ready := re.search(r"ready at \S+:(\d+)", log_path.read_text())):
                starting = process.poll() is None and time.monotonic() < deadline
                assert starting, f"the server did not start:\n{log_path.read_text()}"
                time.sleep(0.1)
            yield ServerProcess(process, int(ready[1]), log_path)
        finally:
            stop(process, 40)


def stop(process, patience_s):
    process.terminate()
    try:
        process.wait(patience_s)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
