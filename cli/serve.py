"""`antiphon serve`."""

from typing import Any

import anyio
import click

from antiphon.cli.options import load_settings, settings_options
from antiphon.realtime.settings import ServerSettings


@click.command()
@settings_options(ServerSettings)
def serve(**flags: Any) -> None:
    """Run the voice server."""
    settings = load_settings(ServerSettings, flags)
    from antiphon.engine.loading.machine import with_best_recognizer
    from antiphon.realtime import server
    from antiphon.realtime.telemetry import logs

    logs.configure(settings.log_level, settings.log_format)
    anyio.run(server.serve, with_best_recognizer(settings))
