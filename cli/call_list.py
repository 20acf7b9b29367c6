"""`antiphon inspect DIR`: lists the recorded calls in a folder, or those that mention something."""

from pathlib import Path

import click

from antiphon.clients.terminal import printable
from antiphon.realtime.recording.format import RECORD_FILE, UnreadableRecording
from antiphon.realtime.recording.listing import Summary, folders_in, summarize


def list_calls(directory: Path, search: str | None) -> None:
    """Oldest first. One damaged record does not hide the others."""
    folders = folders_in(directory)
    if not folders:
        raise click.ClickException(f"{directory} has no {RECORD_FILE}, and no folders of calls")
    shown = 0
    for folder in folders:
        try:
            call = summarize(folder, search)
        except UnreadableRecording as error:
            click.echo(printable(f"Skipped {folder.name}: {error}"), err=True)
            continue
        if call:
            shown += 1
            click.echo(printable(_line(call)))
            if search:
                click.echo(printable(f"    {call.excerpt}"))
    click.echo(f"{shown} of {len(folders)} calls.")


def _line(call: Summary) -> str:
    minutes, seconds = divmod(round(call.duration_s), 60)
    facts = f"{call.caller or '-':<13}  {call.outcome}  {', '.join(call.tools)}"
    return f"{call.id}  {minutes:2}:{seconds:02}  {facts}".rstrip()
