"""The server for whole calls. Its voice detector does its work, but takes any sound for speech."""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import anyio

from antiphon.engine.loading import open_stages
from antiphon.engine.stages import Stages
from antiphon.realtime.server import serve
from antiphon.realtime.settings import ServerSettings
from antiphon.realtime.telemetry import logs
from benchmarks.soak.stages import SileroAtWork


@asynccontextmanager
async def load(settings: ServerSettings) -> AsyncIterator[Stages]:
    async with open_stages(settings) as stages:
        yield replace(stages, vad=SileroAtWork())


if __name__ == "__main__":
    logs.configure("info", "text")
    anyio.run(serve, ServerSettings(port=0, **json.loads(sys.argv[-1])), load)
