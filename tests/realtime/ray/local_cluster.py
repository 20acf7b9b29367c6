"""The sample Serve config on a cluster that neither listens nor reaches beyond loopback."""

import contextlib
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
import yaml

ROOT = Path(__file__).parents[3]
KEY, RAY_TOKEN, SLOTS = "the-cluster-key", secrets.token_hex(32), 2
TELNYX_TOKEN = "the-carriers-token"


@dataclass
class Cluster:
    head: subprocess.Popen
    folder: Path
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return (self.folder / "head.log").read_text()

    @property
    def refused_addresses(self):
        return (self.folder / "refused").read_text().splitlines()

    def processes(self):
        head = psutil.Process(self.head.pid)
        return [head, *head.children(recursive=True)]

    def listening(self):
        ours = {process.pid for process in self.processes()}
        sockets = psutil.net_connections("tcp")
        return [s.laddr for s in sockets if s.pid in ours and s.status == psutil.CONN_LISTEN]

    def kill(self, pid):
        (replica,) = (process for process in self.processes() if process.pid == pid)
        replica.kill()

    def request(self, method, path, key=KEY, headers=None, **options):
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        return httpx.request(
            method, self.url + path, headers=headers, timeout=30, trust_env=False, **options
        )

    def ray_metrics(self):
        (port_file,) = self.folder.glob("session_latest/metrics_export_port_*")
        url, token = f"http://127.0.0.1:{port_file.read_text()}", f"Bearer {RAY_TOKEN}"
        return httpx.get(url, headers={"Authorization": token}, trust_env=False).text

    def wait_until(self, condition, within_s=150):
        deadline = time.monotonic() + within_s
        while True:
            with contextlib.suppress(httpx.TransportError):
                if condition():
                    return
            assert self.head.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.3)


def _config(port):
    config = yaml.safe_load((ROOT / "deploy" / "serve.yaml").read_text())
    config["http_options"] |= {"host": "localhost", "port": port}
    (app,) = config["applications"]
    app["args"] |= {
        f"{s}_backend": f"tests.realtime.ray.backends:{s}" for s in ("asr", "llm", "tts")
    }
    # The GPUs are Ray's book-keeping only, and a scripted ASR never looks for its device.
    app["args"] |= {"max_sessions": SLOTS, "threads": 1, "asr_device": "cuda"}
    app["deployments"][0]["autoscaling_config"] |= {
        "max_replicas": 2,
        "target_ongoing_requests": 1,
        "upscale_delay_s": 0,
        "metrics_interval_s": 0.5,
        "look_back_period_s": 1,
    }
    return config


def _environment(folder):
    # With this file in the home folder, Ray does not probe metadata servers to name its cloud.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    (folder / "refused").touch()
    inherited = filter(None, [os.environ.get("PYTHONPATH")])
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "PYTHONPATH": os.pathsep.join(
            [str(Path(__file__).parent / "offline"), str(ROOT), *inherited]
        ),
        "REFUSED_ADDRESSES": str(folder / "refused"),
        "ANTIPHON_API_KEY": KEY,
        "ANTIPHON_TELNYX_TOKEN": TELNYX_TOKEN,
        "RAY_USAGE_STATS_ENABLED": "0",
        # On Linux too, this has Ray take loopback as its address and not seek a route to 8.8.8.8.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_worker_niceness": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": RAY_TOKEN,
        "RAY_DEDUP_LOGS": "0",
        "DASHBOARD_METRIC_PORT": "0",
        "AUTOSCALER_METRIC_PORT": "0",
    }


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def local_cluster():
    # Not pytest's own folder, whose path is too long for Ray's Unix sockets.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as name:
        folder, port = Path(name), _free_port()
        (folder / "serve.yaml").write_text(yaml.safe_dump(_config(port)))
        with (folder / "head.log").open("w") as log:
            head = subprocess.Popen(
                [sys.executable, "-m", "tests.realtime.ray.head", name, folder / "serve.yaml"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=_environment(folder),
            )
        cluster = Cluster(head, folder, port)
        try:
            cluster.wait_until(lambda: cluster.request("GET", "/health").status_code == 200)
            yield cluster
        finally:
            started = cluster.processes() if head.poll() is None else []
            head.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                head.wait(15)
            for process in started:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            head.wait()
