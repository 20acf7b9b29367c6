"""The app as Ray Serve replicas. `deploy/serve.yaml` shows how to run it."""

import gc
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import anyio
import anyio.to_thread
from starlette.types import ASGIApp

from antiphon.engine.errors import SetupError
from antiphon.engine.loading import open_stages
from antiphon.engine.stages import Stages
from antiphon.realtime.app import create_app
from antiphon.realtime.ray.settings import replica_resources, replica_settings, settings_from
from antiphon.realtime.ray.sockets import Sockets
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.telemetry import logs

try:
    import ray
    from ray import serve
except ImportError as error:
    raise SetupError("Ray Serve is not installed: pip install 'ray[serve]'") from error

from antiphon.realtime.ray.directory import ReplicaDirectory
from antiphon.realtime.ray.exposure import confine_replica_port, proxy_host
from antiphon.realtime.ray.metrics import export_metrics
from antiphon.realtime.ray.router import FREE_SLOTS, FreeSlotRouter

# Ray holds back requests past a replica's limit without a word. With room to spare, a full replica
# still answers health checks and resumes, and refuses a call with an error that explains.
_SPARE_REQUESTS = 16
# The slots above this share take the calls that arrive while another replica loads its models.
_TARGET_OCCUPANCY = 0.6
# Ray does not tell a replica that it is being retired, but waits this long for its calls to end.
_RETIREMENT_S = 600


def build(args: Mapping[str, Any]) -> Any:
    """Ray's application builder. `args` are the settings of `antiphon serve`."""
    settings = settings_from(args)
    deployment = serve.deployment(
        serve.ingress()(Replica),
        name="Antiphon",
        ray_actor_options=replica_resources(settings),
        max_ongoing_requests=settings.max_sessions + settings.max_rest_requests + _SPARE_REQUESTS,
        max_queued_requests=8 * _SPARE_REQUESTS,
        autoscaling_config={
            "min_replicas": 1,
            "max_replicas": 8,
            "target_ongoing_requests": settings.max_sessions * _TARGET_OCCUPANCY,
        },
        request_router_config=serve.config.RequestRouterConfig(
            request_router_class=FreeSlotRouter, request_routing_stats_period_s=0.5
        ),
        graceful_shutdown_timeout_s=_RETIREMENT_S,
        logging_config={"enable_access_log": False},
    )
    return deployment.bind(dict(args))


class Replica:
    """One process of the deployment. It owns a whole app, with its models and its calls."""

    async def __init__(self, args: Mapping[str, Any]) -> None:  # type: ignore[misc]
        cpus = ray.get_runtime_context().get_assigned_resources().get("CPU", 0)
        host = await anyio.to_thread.run_sync(proxy_host)
        self._settings = replica_settings(args, os.environ, host, cpus)
        confine_replica_port()
        logs.configure(self._settings.log_level, self._settings.log_format)
        self._antiphon = create_app(self._settings, self._open_stages, ReplicaDirectory())
        self._sockets = Sockets(self._antiphon)

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return self._sockets

    async def record_routing_stats(self) -> dict[str, int]:
        """Counts sockets and not calls, since a dropped call gives its slot up to a new one."""
        switchboard = self._antiphon.state.switchboard
        if switchboard and switchboard.busy:
            return {FREE_SLOTS: 0}
        return {FREE_SLOTS: self._settings.max_sessions - self._sockets.open}

    @asynccontextmanager
    async def _open_stages(self, settings: ServerSettings) -> AsyncIterator[Stages]:
        async with open_stages(settings) as stages, anyio.create_task_group() as tasks:
            # Full collections over Ray's objects and the models' would stall audio.
            gc.freeze()
            tasks.start_soon(export_metrics, self._antiphon.state.metrics.registry)
            yield stages
            tasks.cancel_scope.cancel()
