"""Lists and searches a folder of recorded calls, for `antiphon inspect` and for the routes."""

from dataclasses import dataclass
from pathlib import Path

from antiphon.realtime.recording.format import (
    RECORD_FILE,
    Recording,
    UnreadableRecording,
    read_recording,
)

_SEARCHED = ("text", "name", "arguments", "output", "from", "to", "carrier_call_id")
_SHOWN_CHARACTERS = 100


@dataclass(frozen=True)
class Summary:
    id: str
    """The name of the call's folder."""
    started_at: str
    duration_s: float
    caller: str | None
    outcome: str
    tools: tuple[str, ...]
    excerpt: str
    """The text around what was searched for, or else the caller's first words."""


def folders_in(directory: Path) -> list[Path]:
    """By name, which puts the oldest first."""
    return sorted(record.parent for record in directory.glob(f"*/{RECORD_FILE}"))


def summarize(folder: Path, search: str | None) -> Summary | None:
    """None if the call does not mention `search`. Raises UnreadableRecording."""
    recording = read_recording(folder)
    try:
        return _summary(recording, search or "")
    except (KeyError, TypeError) as error:
        raise UnreadableRecording(f"{folder / RECORD_FILE} has a damaged entry: {error}") from error


def _summary(recording: Recording, search: str) -> Summary | None:
    header, entries = recording.header, recording.entries

    def values(kind: str, name: str) -> list[str]:
        return [str(each[name]) for each in entries if each["type"] == kind and each[name]]

    if search:
        texts = [entry[name] for entry in entries for name in _SEARCHED if entry.get(name)]
        texts += [header["call_id"], header["started_at"]]
    else:
        texts = [*(each["text"] for each in entries if each.get("role") == "user"), ""]
    wanted = search.casefold()
    text = next((each for each in map(str, texts) if wanted in each.casefold()), None)
    if text is None:
        return None
    start = max(0, text.casefold().index(wanted) - _SHOWN_CHARACTERS // 2)
    return Summary(
        id=recording.folder.name,
        started_at=str(header["started_at"]),
        duration_s=entries[-1]["at_s"] if entries else 0,
        caller=next(iter(values("caller", "from")), None),
        outcome=next(iter(values("end", "reason")), "unfinished"),
        tools=tuple(dict.fromkeys(values("tool_call", "name"))),
        excerpt=text[start:][:_SHOWN_CHARACTERS].strip(),
    )
