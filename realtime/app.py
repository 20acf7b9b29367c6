"""The ASGI application."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import partial

import anyio
from anyio.abc import TaskStatus
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute

from antiphon.engine.asr.base import TranscribeOptions
from antiphon.engine.errors import InvalidInput, SetupError
from antiphon.engine.llm.base import ChatRequest, PromptLimit
from antiphon.engine.loading import open_stages
from antiphon.engine.stages import Stages
from antiphon.realtime.agents.file import read_agent_files
from antiphon.realtime.agents.opening import open_agents
from antiphon.realtime.calls.switchboard import Switchboard
from antiphon.realtime.cluster.board import STATES, Board, SharedBoard, Status
from antiphon.realtime.cluster.siblings import Directory, Siblings
from antiphon.realtime.errors import WireError
from antiphon.realtime.http.access import Access
from antiphon.realtime.http.errors import answer_with_error, not_served
from antiphon.realtime.http.page import page_routes
from antiphon.realtime.live.routes import live_routes
from antiphon.realtime.observers import open_observers
from antiphon.realtime.openai.client_secrets import (
    ClientSecrets,
    create_beta_session,
    create_client_secret,
)
from antiphon.realtime.openai.websocket import serve_relayed, serve_socket
from antiphon.realtime.phone.carriers.routes import carrier_paths, carrier_routes
from antiphon.realtime.phone.opening import open_telephones
from antiphon.realtime.phone.routes import phone_routes
from antiphon.realtime.recording import routes as recordings
from antiphon.realtime.rest import routes as rest
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.telemetry.metrics import Metrics
from antiphon.realtime.telemetry.worker_metrics import AllWorkers
from antiphon.realtime.webrtc import routes as webrtc

OpenStages = Callable[[ServerSettings], AbstractAsyncContextManager[Stages]]


def create_app(
    settings: ServerSettings,
    load: OpenStages = open_stages,
    directory: Directory | None = None,
    board: Board | None = None,
) -> Starlette:
    """An app that loads its models at start-up, for any ASGI server that runs lifespans.

    It finds the server's other processes in `directory`, and shares its limits by `board`.
    """

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with anyio.create_task_group() as tasks:
            await tasks.start(run_models, app, load)
            yield
            await app.state.switchboard.drain()
            tasks.cancel_scope.cancel()

    siblings = Siblings(directory, settings.write_timeout_s)
    routes = [
        Route("/health", _health),
        Route("/metrics", _metrics),
        Route("/v1/realtime/client_secrets", create_client_secret, methods=["POST"]),
        WebSocketRoute("/v1/realtime", serve_socket),
        WebSocketRoute("/v1/duplex", serve_socket),
        Route("/v1/realtime/sessions", create_beta_session, methods=["POST"]),
        Route("/v1/realtime/transcription_sessions", create_beta_session, methods=["POST"]),
        *not_served(
            "this server has no translation sessions; give a call instructions to translate",
            "/v1/realtime/translations",
            "/v1/realtime/translations/{rest:path}",
        ),
        *live_routes(),
        *phone_routes(),
        *carrier_routes(),
        *webrtc.ROUTES,
        *rest.ROUTES,
        *recordings.ROUTES,
        *page_routes(),
    ]
    origins = [origin.rstrip("/").lower() for origin in settings.allow_origins]
    middleware = [
        Middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Location"],
        ),
        Middleware(Access, settings, carrier_paths(settings)),
    ]
    app = Starlette(routes=routes, middleware=middleware, lifespan=lifespan)
    app.add_exception_handler(WireError, answer_with_error)
    app.state.settings = settings
    app.state.metrics = Metrics()
    app.state.switchboard = None
    app.state.siblings = siblings
    app.state.board = board or Board()
    app.state.rest_requests = 0
    app.state.client_secrets = ClientSecrets(settings.api_key)
    return app


async def run_models(app: Starlette, load: OpenStages, task_status: TaskStatus[None]) -> None:
    """Loads the models, reports that it has, and then holds them and the calls until cancelled."""
    state = app.state
    # Read first, so that a mistake in one does not wait for the models.
    agent_files = read_agent_files(state.settings.agent)
    async with (
        open_observers(state.settings, state.metrics) as observers,
        load(state.settings) as stages,
        open_agents(agent_files, stages, state.settings) as (agents, reporters),
        anyio.create_task_group() as calls,
    ):
        _require_instructions_fit(stages, state.settings)
        _require_known_language(stages, state.settings)
        state.stages = stages
        observers += reporters
        switchboard = Switchboard(
            stages, state.settings, state.metrics, calls, observers, state.siblings, state.board
        )
        switchboard.agents = agents
        state.siblings.relays["realtime"] = partial(serve_relayed, switchboard)
        async with (
            open_telephones(switchboard) as (state.exchange, state.streams),
            state.siblings.listening(),
        ):
            state.switchboard = switchboard
            state.board.post()
            task_status.started()
            await anyio.sleep_forever()


def status_of(app: Starlette) -> Status:
    switchboard: Switchboard | None = app.state.switchboard
    if switchboard is None:
        return Status("loading")
    return replace(switchboard.status(), rest_requests=app.state.rest_requests)


def _require_known_language(stages: Stages, settings: ServerSettings) -> None:
    try:
        stages.recognizer.check(TranscribeOptions.among(settings.language))
    except InvalidInput as error:
        raise SetupError(f"--language: {error}") from None


def _require_instructions_fit(stages: Stages, settings: ServerSettings) -> None:
    """The server would otherwise report that it is ready, and then fail every call."""
    prompts = {
        "--instructions": settings.instructions,
        "--phone-instructions": settings.phone_instructions,
    }
    for flag, instructions in prompts.items():
        if instructions and isinstance(stages.duplex, PromptLimit):
            try:
                stages.duplex.check_fits(ChatRequest(instructions))
            except InvalidInput as error:
                raise SetupError(f"{flag}: {error}") from error


async def _health(request: Request) -> Response:
    """The server is as fit as its fittest worker, since that one takes the next call."""
    everyone = [status_of(request.app), *request.app.state.board.others()]
    status = min((each.state for each in everyone), key=STATES.index)
    body = {"status": status, "auth_required": request.app.state.settings.api_key is not None}
    if status == "ok" and (failing := {stage for each in everyone for stage in each.failing}):
        # Still a 200: a restart would not mend a remote stage, and would end every call.
        body |= {"status": "degraded", "failing": sorted(failing)}
    return JSONResponse(body, 200 if status == "ok" else 503)


async def _metrics(request: Request) -> Response:
    state = request.app.state
    collector = state.metrics.registry
    if isinstance(state.board, SharedBoard):
        others = state.board.others()
        everyone = [status_of(request.app), *others]
        gauges = {
            "antiphon_sessions": sum(each.calls for each in everyone),
            "antiphon_queue_depth": sum(each.queue_depth for each in everyone),
        }
        collector = AllWorkers([os.getpid(), *(each.pid for each in others)], gauges)
    return Response(generate_latest(collector), media_type=CONTENT_TYPE_LATEST)
