"""Places whole calls to three businesses' agents, and judges each by the tools that were run.

    python -m benchmarks.whole_calls -v --only table-cancel taxi-person
    python -m benchmarks.whole_calls --set held-out --llm-url http://localhost:11434/v1

Any other flag goes to the server that is started. Replies play out, so a call takes real time.
"""

import argparse
import asyncio
from collections import Counter
from contextlib import ExitStack

from antiphon.clients.evaluation import Line
from benchmarks.whole_calls.call import WholeCall
from benchmarks.whole_calls.cases import SETS, Case, load_cases
from benchmarks.whole_calls.judge import OUTCOMES
from tests.server_process import server_process

# Speed is measured elsewhere: a slow reply should not count as none.
_PATIENCE_S = 30


async def run(url: str, cases: list[Case], verbose: bool) -> None:
    counts = {"typed": Counter(), "spoken": Counter()}
    for case in cases:
        result = await WholeCall(case, Line(url, patience_s=_PATIENCE_S)).place()
        way = "spoken" if case.spoken else "typed"
        counts[way][result.outcome] += 1
        print(f"{result.outcome:5} {case.name} ({way}) {result.reason}".strip(), flush=True)
        if verbose:
            print("".join(f"    {line}\n" for line in result.transcript), flush=True)
    parts = (
        f"{way}: " + ", ".join(f"{count[outcome]} {outcome}" for outcome in OUTCOMES)
        for way, count in counts.items()
    )
    print("; ".join(parts))


def main() -> None:
    # Not click, which cannot take a list of names beside flags that it does not know.
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.whole_calls",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="Print each transcript.")
    parser.add_argument("--url", help="A running server. Without it, one is started.")
    parser.add_argument("--only", nargs="+", action="extend", default=[], metavar="NAME")
    parser.add_argument("--set", choices=SETS, default="main", help="Tune nothing on held-out.")
    options, flags = parser.parse_known_args()
    cases = load_cases(options.set)
    if unknown := set(options.only) - {case.name for case in cases}:
        parser.error(f"the {options.set} set has no call named {', '.join(sorted(unknown))}")
    if options.url and flags:
        parser.error(f"a running server cannot be given {' '.join(flags)}")
    cases = [case for case in cases if not options.only or case.name in options.only]
    with ExitStack() as stack:
        url = options.url or stack.enter_context(server_process(*flags)).http_url
        asyncio.run(run(url, cases, options.verbose))


if __name__ == "__main__":
    main()
