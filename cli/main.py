"""The `antiphon` command. Each subcommand is imported only when it runs."""

import pkgutil

import click

from antiphon.engine.errors import InvalidInput, SetupError, StageError

_SUBCOMMANDS = {
    "init": "antiphon.cli.init:init",
    "serve": "antiphon.cli.serve:serve",
    "talk": "antiphon.demos.realtime_duplex_demo:talk",
    "call": "antiphon.cli.call:call",
    "say": "antiphon.cli.say:say",
    "transcribe": "antiphon.cli.transcribe:transcribe",
    "eval": "antiphon.cli.evaluate:evaluate",
    "inspect": "antiphon.cli.inspect:inspect",
    "doctor": "antiphon.cli.doctor:doctor",
    "models": "antiphon.cli.models:models",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUBCOMMANDS:
            return None
        command: click.Command = pkgutil.resolve_name(_SUBCOMMANDS[cmd_name])
        return command

    def invoke(self, ctx: click.Context) -> object:
        """The engine's errors are written for the user, who is spared the traceback."""
        try:
            return super().invoke(ctx)
        except (SetupError, InvalidInput, StageError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_LazyGroup, context_settings={"max_content_width": 100})
@click.version_option(package_name="antiphon")
def main() -> None:
    """A full-duplex voice server, and tools to talk to it and measure it."""
