"""`antiphon models`: what each profile needs, and the environments that workers run in."""

from collections.abc import Sequence
from typing import Any

import anyio
import click

from antiphon.cli.options import config_option, load_settings, settings_options
from antiphon.engine.errors import SetupError
from antiphon.engine.settings import EngineSettings
from antiphon.engine.settings.profiles import PROFILES
from antiphon.engine.workers.environments import ENVIRONMENTS, INSTALLABLE

_config = config_option("The server's TOML file, for its cache_dir.")
_cache_dir = click.option("--cache-dir", metavar="DIR", help="As given to the server.")
_CHOOSE_MODELS = ("profile", "asr", "llm", "tts", "voice", "voices", "duplex", "cache_dir")


class _Cache(EngineSettings, extra="ignore"):
    """Reads a server's file without minding its other keys."""


@click.group(invoke_without_command=True)
@_config
@_cache_dir
@click.pass_context
def models(context: click.Context, /, **flags: Any) -> None:
    """List the profiles, their models and the workers' environments."""
    context.obj = flags
    if context.invoked_subcommand:
        return
    from antiphon.engine.loading.inventory import models_of

    cache_dir = load_settings(_Cache, flags).cache_dir
    for name, profile in PROFILES.items():
        settings = EngineSettings(profile=name, cache_dir=cache_dir)
        rows = [
            (model.stage, model.source, model.size, _state(model.present), model.licence)
            for model in models_of(settings)
        ]
        _print_table(f"--profile {name}: {profile.summary}", rows)
    _print_table(
        "Environments, built by `antiphon models install NAME`.",
        [(e.name, _state(e.installed(cache_dir)), e.summary) for e in ENVIRONMENTS.values()],
    )


@models.command()
@click.argument("name", type=click.Choice(list(INSTALLABLE)))
@click.option("--share-torch", is_flag=True, help="Use the server's torch, not a new download.")
@click.option(
    "--torch-index",
    metavar="URL",
    help="Where torch comes from. Unset: told from the GPU's driver.",
)
@_config
@_cache_dir
@click.pass_obj
def install(
    outer_flags: dict[str, Any],
    /,
    name: str,
    share_torch: bool,
    torch_index: str | None,
    **flags: Any,
) -> None:
    """Build the Python environment in which a model's worker runs."""
    given = {flag: value for flag, value in flags.items() if value}
    cache_dir = load_settings(_Cache, outer_flags | given).cache_dir
    try:
        INSTALLABLE[name].install(cache_dir, share_torch, torch_index)
    except OSError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"{name} is installed in {INSTALLABLE[name].folder(cache_dir)}")


@models.command()
@settings_options(EngineSettings, shown=_CHOOSE_MODELS)
@click.pass_obj
def download(outer_flags: dict[str, Any], /, **flags: Any) -> None:
    """Fetch and convert the models of a profile now, for an image or an offline machine."""
    from antiphon.engine.loading.download import download_models
    from antiphon.engine.loading.inventory import worker_pythons
    from antiphon.engine.loading.machine import with_best_recognizer

    given = {flag: value for flag, value in flags.items() if value is not None}
    settings = with_best_recognizer(load_settings(EngineSettings, outer_flags | given))
    anyio.run(download_models, settings, lambda source: click.echo(f"{source} is ready"))
    try:
        worker_pythons(settings)
    except SetupError as error:
        click.echo(f"note: {error}", err=True)


def _state(present: bool) -> str:
    return "installed" if present else "missing"


def _print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    click.secho(title, bold=True)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
    click.echo()
