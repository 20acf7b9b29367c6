"""Moshi and PersonaPlex, continuous duplex models, in one worker process."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antiphon.engine.backend import ModelFiles
from antiphon.engine.compute import Compute
from antiphon.engine.duplex.base import DuplexModel
from antiphon.engine.duplex.frames.adapter import ContinuousDuplex
from antiphon.engine.duplex.moshi.model import FILES, open_moshi, source_of
from antiphon.engine.settings import EngineSettings


@asynccontextmanager
async def open_backend(settings: EngineSettings, compute: Compute) -> AsyncIterator[DuplexModel]:
    async with open_moshi(settings, compute) as model:
        yield ContinuousDuplex(model)


def model_files(settings: EngineSettings) -> list[ModelFiles]:
    return [ModelFiles(source_of(settings), revision=settings.duplex_revision, patterns=FILES)]
