"""Many calls boiled down to rates and percentiles, and those as a table."""

from collections.abc import Mapping, Sequence

import numpy as np

from antiphon.clients.evaluation.scenarios import Trial

Summary = dict[str, float | None]


def summarize(trials: Sequence[Trial]) -> Summary:
    """A yes-or-no measure becomes a share of the calls it applies to; a time, `_p50` and `_p90`."""
    summary: Summary = {"calls": len(trials), "failed": sum(bool(each.error) for each in trials)}
    for name in dict.fromkeys(name for trial in trials for name in trial.measures):
        values = [value for trial in trials if (value := trial.measures.get(name)) is not None]
        if name.endswith("_ms"):
            summary[f"{name}_p50"] = round(np.percentile(values, 50)) if values else None
            summary[f"{name}_p90"] = round(np.percentile(values, 90)) if values else None
        else:
            summary[name] = round(sum(values) / len(values), 3) if values else None
    return summary


def format_table(summaries: Mapping[str, Summary]) -> str:
    lines = [_row("scenario", "calls", "failed", "measure", "share", "median", "p90")]
    for scenario, summary in summaries.items():
        heading = (scenario, summary["calls"], summary["failed"])
        for cells in _measure_cells(summary) or [("", "", "", "")]:
            lines.append(_row(*heading, *cells))
            heading = ("", None, None)
    return "\n".join(lines)


def _measure_cells(summary: Summary) -> list[tuple[str, str, str, str]]:
    cells = []
    for name, value in summary.items():
        if name.endswith("_ms_p50"):
            times = (value, summary[name.replace("_p50", "_p90")])
            median, high = ("-" if time is None else f"{time} ms" for time in times)
            cells.append((name.removesuffix("_ms_p50"), "", median, high))
        elif name not in ("calls", "failed") and not name.endswith("_ms_p90"):
            cells.append((name, "-" if value is None else f"{value:.0%}", "", ""))
    return cells


def _row(*cells: object) -> str:
    shown = ("" if cell is None else cell for cell in cells)
    return "{:<12} {:>5} {:>6}   {:<14} {:>5} {:>9} {:>9}".format(*shown).rstrip()
