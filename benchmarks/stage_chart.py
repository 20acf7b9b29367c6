"""Draws where a turn's time goes."""

import statistics
from pathlib import Path

from matplotlib.figure import Figure

Turn = dict[str, float]

STAGES = ("endpoint", "asr", "llm", "tts")
_LABELS = ("Chunking and waiting", "ASR", "LLM", "TTS")
_COLOURS = ("#b8bfc9", "#2f7fc1", "#e08a2e", "#3d9b6b")


def draw_stages(turns: dict[str, list[Turn]], path: Path) -> None:
    """One bar for each set of turns: its median, split as the stages' medians are."""
    figure = Figure(figsize=(8, 2.8), dpi=110, layout="constrained")
    axes = figure.subplots()
    totals = {name: statistics.median(sum(t.values()) for t in turns[name]) for name in turns}
    for name in sorted(turns, key=totals.__getitem__, reverse=True):
        medians = [statistics.median(turn[stage] for turn in turns[name]) for stage in STAGES]
        widths = [median * totals[name] / sum(medians) for median in medians]
        starts = [sum(widths[:index]) for index in range(len(widths))]
        bars = axes.barh([name] * len(widths), widths, left=starts, color=_COLOURS, height=0.6)
        axes.text(totals[name], name, f"  {totals[name]:,.0f} ms", va="center")
    axes.legend(bars, _LABELS, frameon=False, loc="upper right")
    axes.set_xlabel("From the caller's last sound to the reply's first (median, ms)")
    axes.set_xlim(0, max(totals.values()) * 1.15)
    axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
