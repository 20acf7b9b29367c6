"""`antiphon serve`."""

from typing import Any

import click

from antiphon.cli.options import load_settings, settings_options
from antiphon.realtime.settings import ServerSettings


@click.command()
@settings_options(ServerSettings)
def serve(**flags: Any) -> None:
    """Run the voice server."""
    settings = load_settings(ServerSettings, flags)
    from antiphon.engine.loading.machine import with_best_recognizer
    from antiphon.realtime import supervisor
    from antiphon.realtime.telemetry import logs

    logs.configure(settings.log_level, settings.log_format)
    # The recognizer is chosen by the cores that one worker has.
    supervisor.run(with_best_recognizer(supervisor.with_cores_divided(settings)))
