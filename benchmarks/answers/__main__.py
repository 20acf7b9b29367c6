"""Scores a chat model on typed questions. It takes the settings of `antiphon serve`.

python -m benchmarks.answers --held-out
python -m benchmarks.answers --profile cpu-large --kind tools --verbose
"""

import json
from collections import defaultdict
from typing import Any

import anyio
import click

from antiphon.cli.options import load_settings, settings_options
from antiphon.engine.loading import open_clerk, open_compute
from antiphon.engine.settings import EngineSettings
from benchmarks.answers.cases import Case, attempt, load_cases


async def score(settings: EngineSettings, cases: list[Case], verbose: bool) -> None:
    results = defaultdict(list)
    with open_compute(settings) as compute:
        async with open_clerk(settings, compute) as model:
            # Each request carries its whole history, so one chat serves every case.
            chat = model.open()
            for case in cases:
                passed, said = await attempt(chat, case)
                results[case.kind].append(passed)
                results["all"].append(passed)
                if verbose:
                    verdict = "pass" if passed else "FAIL"
                    click.echo(f"{verdict} {case.kind} {case.turns[-1]!r} -> {said!r}")
    click.echo(json.dumps({kind: f"{sum(r)}/{len(r)}" for kind, r in sorted(results.items())}))


@click.command(help=__doc__)
@click.option(
    "--held-out", is_flag=True, help="Ask the third of the cases that nothing is tuned on."
)
@click.option("--kind", "kinds", multiple=True, help="Ask only cases of this kind.")
@click.option("--every", default=1, help="Ask only one case in so many.")
@click.option("--verbose", "-v", is_flag=True, help="Print every answer.")
@settings_options(EngineSettings)
def main(held_out: bool, kinds: tuple[str, ...], every: int, verbose: bool, **flags: Any) -> None:
    cases = [case for case in load_cases(held_out) if not kinds or case.kind in kinds]
    anyio.run(score, load_settings(EngineSettings, flags), cases[::every], verbose)


if __name__ == "__main__":
    main()
