"""`antiphon inspect DIR`: lists the recorded calls in a folder, or those that mention something."""

from collections.abc import Iterator
from pathlib import Path

import click

from antiphon.clients.terminal import printable
from antiphon.realtime.recording.format import (
    RECORD_FILE,
    Recording,
    UnreadableRecording,
    read_recording,
)

_SEARCHED = ("text", "name", "arguments", "output", "from", "to", "carrier_call_id")
_SHOWN_CHARACTERS = 100


def list_calls(folder: Path, search: str | None) -> None:
    """Oldest first. One damaged record does not hide the others."""
    records = sorted(folder.glob(f"*/{RECORD_FILE}"))
    if not records:
        raise click.ClickException(f"{folder} has no {RECORD_FILE}, and no folders of calls")
    shown = 0
    for record in records:
        try:
            lines = list(_lines(read_recording(record), search))
        except (UnreadableRecording, KeyError, TypeError) as error:
            click.echo(printable(f"Skipped {record.parent.name}: {error}"), err=True)
            continue
        shown += bool(lines)
        for line in lines:
            click.echo(printable(line))
    click.echo(f"{shown} of {len(records)} calls.")


def _lines(recording: Recording, search: str | None) -> Iterator[str]:
    entries = recording.entries
    texts = [str(entry[name]) for entry in entries for name in _SEARCHED if entry.get(name)]
    texts += [recording.header["call_id"], recording.header["started_at"]]
    matches = [text for text in texts if search and search.casefold() in text.casefold()]
    if search and not matches:
        return
    caller = next((each["from"] for each in entries if each["type"] == "caller"), None)
    reason = next((each["reason"] for each in entries if each["type"] == "end"), "unfinished")
    tools = dict.fromkeys(each["name"] for each in entries if each["type"] == "tool_call")
    minutes, seconds = divmod(round(entries[-1]["at_s"] if entries else 0), 60)
    facts = f"{minutes:2}:{seconds:02}  {caller or '-':<13}  {reason}  {', '.join(tools)}"
    yield f"{recording.folder.name}  {facts}".rstrip()
    if search:
        start = max(0, matches[0].casefold().index(search.casefold()) - _SHOWN_CHARACTERS // 2)
        yield f"    {matches[0][start:][:_SHOWN_CHARACTERS].strip()}"
