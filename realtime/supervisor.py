"""`--workers`: several server processes on one port. uvicorn starts, watches and replaces them."""

import logging
import multiprocessing
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
import uvicorn
from uvicorn.supervisors import multiprocess

from antiphon.engine.errors import SetupError
from antiphon.engine.loading import open_stages
from antiphon.engine.loading.processes import count_processes, require_shareable, share_of_cores
from antiphon.engine.runtime import onnx_session
from antiphon.realtime import server
from antiphon.realtime.app import OpenStages, create_app
from antiphon.realtime.cluster.board import SharedBoard
from antiphon.realtime.cluster.folder import FolderDirectory
from antiphon.realtime.openai.client_secrets import ClientSecrets
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.telemetry import logs, worker_metrics

log = logging.getLogger(__name__)

_HUNG_AFTER_S = 120
"""Loading a large model holds Python's lock, and so keeps a worker from answering uvicorn."""


def with_cores_divided(settings: ServerSettings) -> ServerSettings:
    """Settles the number of workers, and the threads and lanes of each."""
    count = count_processes(settings) if settings.workers == "auto" else settings.workers
    share = share_of_cores(settings, count) if count > 1 else {}
    return settings.model_copy(update={"workers": count, **share})


def run(settings: ServerSettings, load: OpenStages = open_stages) -> None:
    """Returns after SIGTERM or Ctrl-C. With several workers, `load` must be picklable."""
    settings = with_cores_divided(settings)
    if (count := int(settings.workers)) == 1:
        anyio.run(server.serve, settings, load)
        return
    if sys.platform == "win32":
        raise SetupError("--workers needs Linux or macOS")
    require_shareable(settings)
    with server.bind(settings) as port, tempfile.TemporaryDirectory(prefix="antiphon-") as name:
        worker = _Worker(settings, load, Path(name), secrets.token_urlsafe(32))
        worker_metrics.keep_in(worker.folder)
        log.info("starting %d workers", count)
        # uvicorn has no other way to say what a worker runs.
        setattr(multiprocess, "Process", _Process)  # noqa: B010
        supervisor = _Supervisor(worker, count, port)
        supervisor.run()
        if supervisor.failure:
            raise SetupError(supervisor.failure)


@dataclass
class _Worker:
    """What each process runs, in the place of uvicorn's own server."""

    settings: ServerSettings
    load: OpenStages
    folder: Path
    signing_key: str
    """Signs client secrets on a server that has no API key."""
    started: bool = False

    def run(self, sockets: list[socket.socket]) -> None:
        logs.configure(self.settings.log_level, self.settings.log_format)
        threading.Thread(target=_stop_when_orphaned, daemon=True).start()
        onnx_session.share_weights_in(self.folder)
        board = SharedBoard(self.folder)
        try:
            anyio.run(self._serve, sockets[0], board)
        except SetupError as error:
            log.error("a worker could not start: %s", error)
            (self.folder / "failure").write_text(str(error))
            sys.exit(1)
        finally:
            if _is_orphaned() and board.leave():
                shutil.rmtree(self.folder, ignore_errors=True)

    async def _serve(self, port: socket.socket, board: SharedBoard) -> None:
        app = create_app(self.settings, self.load, FolderDirectory(self.folder), board)
        app.state.client_secrets = ClientSecrets(self.settings.api_key, self.signing_key)
        await server.serve_on(port, app, self.load, self._report_started)

    def _report_started(self) -> None:
        log.info("worker %d is taking calls", os.getpid())
        self.started = True


def _is_orphaned() -> bool:
    parent = multiprocessing.parent_process()
    return parent is not None and not parent.is_alive()


def _stop_when_orphaned() -> None:
    """A supervisor that is killed outright would otherwise leave its workers holding the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


class _Process(multiprocess.Process):
    @property
    def server(self) -> Any:
        return self.config.app

    def start(self) -> None:
        super().start()
        # Otherwise a question to a worker that has just died would wait out its whole time limit.
        self.child_conn.close()


class _Supervisor(multiprocess.Multiprocess):
    """Gives up if the first workers cannot start. Any later one is replaced until one can."""

    def __init__(self, worker: _Worker, count: int, port: socket.socket) -> None:
        app: Any = worker
        config = uvicorn.Config(
            app, workers=count, log_config=None, timeout_worker_healthcheck=_HUNG_AFTER_S
        )
        super().__init__(config, [port])
        self.failure: str | None = None
        self._worker = worker
        self._ready = False

    def keep_subprocess_alive(self) -> None:
        if self.should_exit.is_set():
            return
        dead = [process for process in self.processes if process.exitcode is not None]
        if self._ready:
            for process in dead:
                log.error("worker %s ended with status %s", process.pid, process.exitcode)
            super().keep_subprocess_alive()
        elif dead:
            told = self._worker.folder / "failure"
            ended = f"a worker ended with status {dead[0].exitcode} while it was starting"
            self.failure = told.read_text() if told.exists() else ended
            self.should_exit.set()
        elif all(process.is_ready(_HUNG_AFTER_S) for process in self.processes):
            self._ready = True
            log.info("ready at %s", server.url_of(self._worker.settings, self.sockets[0]))
