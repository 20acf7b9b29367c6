"""`antiphon doctor`: checks a machine and a set-up, and says what to do about each fault."""

from collections.abc import Iterable
from typing import Any

import anyio
import click

from antiphon.cli.doctor.finding import Finding, Verdict
from antiphon.cli.options import load_settings, settings_options
from antiphon.realtime.settings import ServerSettings

_COLOURS = {Verdict.OK: "green", Verdict.WARN: "yellow", Verdict.FAIL: "red"}


@click.command()
@click.option("--no-turn", is_flag=True, help="Load no model, and so do not run a turn.")
@settings_options(ServerSettings, shown=("profile", "device", "*_url", "cache_dir"))
def doctor(no_turn: bool, **flags: Any) -> None:
    """Check this machine and these settings, and run one turn.

    It takes every flag of `serve`. Its output holds no key, so it can go in a bug report.
    """
    from antiphon.cli.doctor import machine, stages
    from antiphon.engine.loading.machine import with_best_recognizer

    settings = load_settings(ServerSettings, flags)
    if not no_turn:
        settings = with_best_recognizer(settings)
    failed = _report(machine.examine(settings))
    failed |= _report(anyio.run(stages.try_remote_stages, settings))
    if failed or no_turn:
        click.echo("No turn was run." + failed * " Mend what failed, and run this again.")
    else:
        failed = _report([anyio.run(stages.try_a_turn, settings)])
    raise SystemExit(int(failed))


def _report(findings: Iterable[Finding]) -> bool:
    """Prints each as it comes, and tells whether any failed."""
    failed = False
    for finding in findings:
        verdict = click.style(finding.verdict.value.ljust(4), fg=_COLOURS[finding.verdict])
        click.echo(f"{verdict}  {finding.subject:<14}{finding.fact}")
        if finding.verdict is not Verdict.OK and finding.remedy:
            click.echo(f"{'':<20}To mend it: {finding.remedy}")
        failed = failed or finding.verdict is Verdict.FAIL
    return failed
