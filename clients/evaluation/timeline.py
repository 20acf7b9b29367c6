"""A picture of one call: the caller, the assistant, and the decisions between them."""

import importlib.util
import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from antiphon.clients.audio import OUTPUT_RATE, Samples
from antiphon.clients.errors import ClientError
from antiphon.clients.evaluation.record import CallRecord
from antiphon.clients.events import Event, declined_because
from antiphon.clients.terminal import printable

_CALLER, _ASSISTANT, _INK = "#0f766e", "#c2570c", "#57534e"
PEAKS_PER_SECOND = 100
_OVERLAP_LABELS = {"listen": "hold", "drop": "resume", "barge_in": "yield"}
_LABELS = {
    "input_audio_buffer.speech_started": "turn starts",
    "input_audio_buffer.committed": "turn ends",
    "response.created": "reply",
}


class Track(NamedTuple):
    peaks: Samples
    text: str


class Mark(NamedTuple):
    at_s: float
    label: str


def require_matplotlib() -> None:
    if importlib.util.find_spec("matplotlib") is None:
        raise ClientError("timeline pictures need matplotlib: pip install matplotlib")


def peaks_of(samples: Samples) -> Samples:
    """The outline of a waveform, which is all that a picture needs of it."""
    step = OUTPUT_RATE // PEAKS_PER_SECOND
    peaks: Samples = np.abs(samples[: len(samples) // step * step].reshape(-1, step)).max(axis=1)
    return peaks


def draw_timeline(record: CallRecord, path: str | Path, title: str = "") -> None:
    """The file's suffix picks the format: .png, .svg or .pdf."""
    caller = Track(peaks_of(record.caller), record.caller_text)
    assistant = Track(peaks_of(record.assistant), record.assistant_text)
    marks = [Mark(event["at_s"], label) for event in record.events if (label := _label(event))]
    draw_tracks(caller, assistant, marks, path, title)


def draw_tracks(
    caller: Track, assistant: Track, marks: list[Mark], path: str | Path, title: str
) -> None:
    require_matplotlib()
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4), dpi=120, layout="constrained")
    top, middle, bottom = figure.subplots(3, sharex=True, height_ratios=(3, 2, 3))
    # Without parse_math=False, a transcript with two dollar signs would be read as a formula.
    figure.suptitle(printable(title), x=0.01, ha="left", weight="bold", parse_math=False)
    for lane, name, peaks, text, colour in (
        (top, "Caller", *caller, _CALLER),
        (bottom, "Assistant", *assistant, _ASSISTANT),
    ):
        times = np.arange(len(peaks)) / PEAKS_PER_SECOND
        lane.fill_between(times, -peaks, peaks, color=colour, linewidth=0.4)
        caption = textwrap.shorten(f"{name}: {printable(text)}", 150, placeholder=" …").rstrip(":")
        lane.set_title(caption, loc="left", color=colour, fontsize=9, parse_math=False)

    for index, (at_s, label) in enumerate(marks):
        for lane in (top, middle, bottom):
            lane.axvline(at_s, color=_INK, linewidth=0.6, linestyle=":")
        # Decisions come in bursts, so their labels take turns at four heights.
        height = 0.8 - index % 4 * 0.25
        middle.text(at_s, height, f" {label}", color=_INK, fontsize=8, parse_math=False)

    for lane in (top, middle, bottom):
        lane.set_yticks([])
        lane.spines[:].set_visible(False)
        lane.tick_params(bottom=lane is bottom, colors=_INK, labelsize=8)
    bottom.set_xlim(0, len(assistant.peaks) / PEAKS_PER_SECOND)
    bottom.set_xlabel("seconds", color=_INK, fontsize=8)
    figure.savefig(path)


def _label(event: Event) -> str | None:
    if event["type"] == "overlap.decision":
        return _OVERLAP_LABELS.get(event["action"])
    if reason := declined_because(event):
        return f"no reply ({reason})"
    return _LABELS.get(event["type"])
