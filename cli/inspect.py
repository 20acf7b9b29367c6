"""`antiphon inspect`: what happened in a recorded call."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click

from antiphon.cli.call_list import list_calls
from antiphon.clients import ClientError
from antiphon.clients.audio import audible_times, join
from antiphon.clients.evaluation.timeline import Mark, Track, draw_tracks, peaks_of
from antiphon.clients.terminal import printable
from antiphon.realtime.recording.format import (
    RATE,
    RECORD_FILE,
    Entry,
    Recording,
    UnreadableRecording,
    read_recording,
)

_SPEAKERS = {"user": "caller", "assistant": "assistant", "system": "system"}
_COLUMNS = 80
_SECONDS_PER_COLUMN = 0.25


@dataclass(frozen=True)
class _Line:
    at_s: float
    who: str
    text: str


@click.command()
@click.argument("call", type=click.Path(exists=True, path_type=Path))
@click.option("--decisions", is_flag=True, help="Also list each turn-taking decision.")
@click.option("--picture", type=Path, metavar="FILE", help="Also draw it as .png, .svg or .pdf.")
@click.option("--search", metavar="TEXT", help="List only the calls with these words or numbers.")
def inspect(call: Path, decisions: bool, picture: Path | None, search: str | None) -> None:
    """Print the transcript and the timeline of a call that --record-dir kept.

    CALL is the call's folder. Given the folder of all the calls, this lists them.
    """
    if call.is_dir() and not (call / RECORD_FILE).exists():
        list_calls(call, search)
        return
    if search is not None:
        raise click.UsageError("--search takes the folder of all the calls, and not one call")
    try:
        recording = read_recording(call)
        lines = sorted(_transcript(recording.entries), key=lambda line: line.at_s)
        header = recording.header
        click.echo(printable(f"Call {header['call_id']}, started {header['started_at']}") + "\n")
        for line in lines:
            if decisions or line.who != "decision":
                click.echo(f"{_clock(line.at_s)}  {line.who:<9}  {printable(line.text)}")
        click.echo("\n" + "\n".join(_timeline(recording)))
        if picture:
            _draw(recording, lines, picture)
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise click.ClickException(f"the record in {call} is damaged: {error!r}") from error
    except (UnreadableRecording, ClientError, OSError, ValueError) as error:
        raise click.ClickException(printable(error)) from error


def _transcript(entries: list[Entry]) -> Iterator[_Line]:
    # A message is recorded when it ends, and is shown where it began.
    starts = [each for each in entries if each["type"] in ("speech_started", "reply_started")]
    began: dict[str, float] = {entry["item_id"]: entry["at_s"] for entry in reversed(starts)}
    cuts: dict[str, str] = {
        entry["item_id"]: entry["text"] for entry in entries if entry["type"] == "cut"
    }
    for entry in entries:
        at_s: float = entry["at_s"]
        match entry["type"]:
            case "message":
                item_id = entry["item_id"]
                text = cuts.get(item_id, str(entry["text"])).strip() or "(no words)"
                # A cut may fall after the last word, as when the caller hangs up at once.
                whole = entry.get("status") == "completed" and text == entry["text"].strip()
                cut_short = item_id in cuts and not whole
                note = " [cut short]" if cut_short else "" if entry["spoken"] else " [text]"
                yield _Line(began.get(item_id, at_s), _SPEAKERS[entry["role"]], text + note)
            case "tool_call":
                yield _Line(at_s, "tool", f"{entry['name']}({entry['arguments']})")
            case "tool_result":
                yield _Line(at_s, "result", entry["output"])
            case "caller":
                ids = f"{entry['carrier']} {entry['carrier_call_id'] or ''}".strip()
                yield _Line(
                    at_s, "phone", f"{entry['from'] or '?'} to {entry['to'] or '?'} ({ids})"
                )
            case "transfer":
                yield _Line(at_s, "transfer", f"to {entry['to']}: {entry['outcome']}")
            case "agent":
                yield _Line(at_s, "agent", entry["name"])
            case "timing":
                stages = entry["stages"]
                parts = ", ".join(f"{name.removesuffix('_ms')} {ms}" for name, ms in stages.items())
                yield _Line(at_s, "timing", f"{sum(stages.values())} ms: {parts}")
            case "decision":
                yield _Line(at_s, "decision", f"{', '.join(entry['decisions'])}: {entry['reason']}")
            case "failure":
                yield _Line(at_s, "failure", entry["message"])
            case "end":
                yield _Line(at_s, "end", entry["reason"])
    if not any(entry["type"] == "end" for entry in entries):
        last_s = entries[-1]["at_s"] if entries else 0
        yield _Line(last_s, "end", "not recorded: the call goes on, or its recording was cut off")


def _timeline(recording: Recording) -> Iterator[str]:
    filled: dict[str, set[int]] = {"caller": set(), "assistant": set()}
    length_s = 0.0
    for block in recording.audio_blocks():
        for marked, track in zip(filled.values(), block.T, strict=True):
            marked.update(map(_column, length_s + audible_times(track, RATE)))
        length_s += len(block) / RATE
    filled["tool"] = set(map(_column, _tool_times(recording.entries, length_s)))
    for first in range(0, _column(length_s) + 1, _COLUMNS):
        columns = range(first, min(first + _COLUMNS, _column(length_s) + 1))
        yield _clock(first * _SECONDS_PER_COLUMN)
        for name, marked in filled.items():
            if marked:
                yield f"  {name:<9}  " + "".join("#" if each in marked else "." for each in columns)
    yield f"Each column is {_SECONDS_PER_COLUMN} s."


def _tool_times(entries: list[Entry], length_s: float) -> Iterator[float]:
    answered = {each["call_id"]: each["at_s"] for each in entries if each["type"] == "tool_result"}
    for tool_call in (entry for entry in entries if entry["type"] == "tool_call"):
        end_s = min(answered.get(tool_call["call_id"], length_s), length_s)
        for column in range(_column(tool_call["at_s"]), _column(end_s) + 1):
            yield column * _SECONDS_PER_COLUMN


def _draw(recording: Recording, lines: list[_Line], path: Path) -> None:
    def track(who: str, channel: int) -> Track:
        peaks = join([peaks_of(block[:, channel]) for block in recording.audio_blocks()])
        return Track(peaks, " ".join(line.text for line in lines if line.who == who))

    marks = [
        Mark(line.at_s, line.text.partition("(")[0][:24])
        for line in lines
        if line.who in ("tool", "failure") or line.text.startswith(("end_turn:", "hold:", "yield:"))
    ]
    draw_tracks(track("caller", 0), track("assistant", 1), marks, path, recording.header["call_id"])


def _column(at_s: float) -> int:
    return int(at_s / _SECONDS_PER_COLUMN)


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes:2}:{tenths / 10:04.1f}"
