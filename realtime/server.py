"""Runs the app on uvicorn: listens at once, loads the models, and drains on a signal."""

import contextlib
import gc
import logging
import socket
import ssl
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import anyio
import uvicorn
from anyio.abc import TaskStatus
from starlette.applications import Starlette

from antiphon.engine.errors import SetupError
from antiphon.engine.loading import open_stages
from antiphon.realtime.app import OpenStages, create_app, run_models, status_of
from antiphon.realtime.cluster.board import SharedBoard
from antiphon.realtime.http import uvicorn_protocol
from antiphon.realtime.http.listener import Listener
from antiphon.realtime.settings import ServerSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BoundServer:
    app: Starlette
    port: int


async def serve(
    settings: ServerSettings,
    load: OpenStages = open_stages,
    *,
    task_status: TaskStatus[BoundServer] = anyio.TASK_STATUS_IGNORED,
) -> None:
    """Returns after SIGTERM or Ctrl-C. Raises SetupError if the server cannot start."""
    app = create_app(settings, load)
    with bind(settings) as port:
        ready = partial(log.info, "ready at %s", url_of(settings, port))
        listening = partial(task_status.started, BoundServer(app, port.getsockname()[1]))
        await serve_on(port, app, load, ready, listening)


async def serve_on(
    port: socket.socket,
    app: Starlette,
    load: OpenStages,
    ready: Callable[[], None],
    listening: Callable[[], None] = lambda: None,
) -> None:
    """Runs one process of the server, on a port that other workers may share."""
    server = _DrainingServer(app, app.state.settings)
    with Listener(port) as listener:
        server.config.loaded_app = listener.watching(server.config.loaded_app)
        listening()
        log.info("loading the models")
        try:
            async with anyio.create_task_group() as tasks:

                async def start_models() -> None:
                    await tasks.start(run_models, app, load)
                    # The models live as long as the process. Scanning them in every full garbage
                    # collection would stall the audio.
                    gc.freeze()
                    ready()

                if isinstance(board := app.state.board, SharedBoard):
                    board.status = partial(status_of, app)
                    board.connections = listener.connections
                    listener.should_accept = board.should_accept
                    listener.on_accept = board.post
                    tasks.start_soon(board.keep_posting)
                tasks.start_soon(start_models)
                await server.serve([listener])
                tasks.cancel_scope.cancel()
        except* SetupError as errors:
            # Each task group that it has passed through has wrapped it once more.
            cause: BaseException = errors
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            raise cause from None
        finally:
            gc.unfreeze()


def url_of(settings: ServerSettings, port: socket.socket) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    return f"{'https' if settings.tls_cert else 'http'}://{host}:{port.getsockname()[1]}"


def bind(settings: ServerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=1024)
    except OSError as error:
        raise SetupError(
            f"cannot listen on {settings.host}:{settings.port}: {error.strerror}"
        ) from error
    # Inherited by each connection. Without it, small audio frames wait for acknowledgements.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _DrainingServer(uvicorn.Server):
    """uvicorn, made to let the calls finish their turns before it closes their sockets."""

    def __init__(self, app: Starlette, settings: ServerSettings) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            log_config=None,
            access_log=False,
            ws=uvicorn_protocol.CallProtocol,
            ws_ping_interval=uvicorn_protocol.PING_S,
            ws_ping_timeout=uvicorn_protocol.PING_S,
            # Room above the limit, so that a frame just past it gets an error that explains.
            ws_max_size=int(settings.max_event_bytes * 1.5) + 2**16,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=5,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        try:
            config.load()
        except (OSError, ssl.SSLError) as error:
            raise SetupError(f"cannot use the TLS certificate or key: {error}") from error
        super().__init__(config)
        logging.getLogger("uvicorn.error").addFilter(uvicorn_protocol.is_servers_fault)
        self._app = app

    async def main_loop(self) -> None:
        try:
            await super().main_loop()
        except anyio.get_cancelled_exc_class():
            # uvicorn skips its shutdown then, and would leave the event loop watching the port.
            for listening in self.servers:
                listening.close()
            raise

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if switchboard := self._app.state.switchboard:
            log.info("finishing the turns in progress; Ctrl-C again stops at once")
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._cancel_when_forced, tasks.cancel_scope)
                await switchboard.drain()
                tasks.cancel_scope.cancel()
        await super().shutdown(sockets)

    async def _cancel_when_forced(self, scope: anyio.CancelScope) -> None:
        while not self.force_exit:
            await anyio.sleep(0.1)
        scope.cancel()

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        with super().capture_signals():
            yield
            # uvicorn would raise the signal again, ending the process before the models are closed.
            self._captured_signals.clear()
