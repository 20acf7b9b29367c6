"""Starts whatever the settings ask to have watch every call."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import anyio

from antiphon.engine.errors import SetupError
from antiphon.realtime.calls.observer import Observe
from antiphon.realtime.recording import directory
from antiphon.realtime.recording.recorder import Recorder
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.telemetry.metrics import Metrics


@asynccontextmanager
async def open_observers(
    settings: ServerSettings, metrics: Metrics
) -> AsyncIterator[list[Observe]]:
    observers: list[Observe] = []
    async with AsyncExitStack() as stack:
        if settings.otel:
            try:
                from antiphon.realtime.telemetry.tracing import CallTrace, open_tracer
            except ImportError as error:
                raise SetupError('--otel needs an extra: pip install ".[otel]"') from error
            observers.append(partial(CallTrace, await stack.enter_async_context(open_tracer())))
        if settings.record_dir:
            folder = settings.record_dir.expanduser()
            directory.prepare(folder)
            failed = metrics.errors.labels("recording").inc
            observers.append(partial(Recorder, folder, failed, mask_cards=settings.mask_cards))
            if settings.record_keep_days:
                tasks = await stack.enter_async_context(anyio.create_task_group())
                stack.callback(tasks.cancel_scope.cancel)
                tasks.start_soon(directory.enforce_retention, folder, settings.record_keep_days)
        yield observers
