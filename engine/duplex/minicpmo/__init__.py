"""MiniCPM-o 4.5, a native duplex model, in worker processes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute
from antiphon.engine.duplex.base import DuplexModel
from antiphon.engine.duplex.minicpmo.model import FILES, open_minicpmo
from antiphon.engine.duplex.units.adapter import NativeDuplex
from antiphon.engine.settings import EngineSettings


@asynccontextmanager
async def open_backend(settings: EngineSettings, compute: Compute) -> AsyncIterator[DuplexModel]:
    async with open_minicpmo(settings, compute) as model:
        yield NativeDuplex(model)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(settings.duplex, revision=settings.duplex_revision, patterns=FILES)]
