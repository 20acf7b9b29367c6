"""The stored form of a call. docs/recording.md describes it.

Every later release must read what this one writes. New fields and new kinds of entry may be added
freely, since readers skip what they do not know. Any other change needs a new VERSION.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from antiphon.engine.audio.pcm import PcmDecoder, Samples, silence

FORMAT = "antiphon-call"
VERSION = 1
RECORD_FILE = "record.jsonl"
AUDIO_FILE = "audio.wav"
RATE = 24_000
_WAV_HEADER_BYTES = 44
_BLOCK_BYTES = 10 * RATE * 4
_LONGEST_LINE = 2**24
_LONGEST_CALL_S = 366 * 86_400

Entry = dict[str, Any]


class UnreadableRecording(Exception):
    """The message names the file and what is wrong with it."""


@dataclass(frozen=True)
class Recording:
    folder: Path
    header: Entry
    entries: list[Entry]

    def audio(self) -> Samples:
        """Columns for the caller and the assistant. A file that was cut short gives what it has."""
        return np.concatenate([silence().reshape(0, 2), *self.audio_blocks()])

    def audio_blocks(self) -> Iterator[Samples]:
        """The same audio, ten seconds at a time, so that a long call takes little memory."""
        try:
            with (self.folder / AUDIO_FILE).open("rb") as file:
                file.seek(_WAV_HEADER_BYTES)
                while data := file.read(_BLOCK_BYTES):
                    yield PcmDecoder().decode(data[: len(data) // 4 * 4]).reshape(-1, 2)
        except OSError as error:
            raise UnreadableRecording(f"cannot read {error.filename}: {error.strerror}") from error


def folder_stem(call_id: str, started: datetime) -> str:
    """The name of a call's folder, less the four random hex digits at its end."""
    safe_id = re.sub(r"[^A-Za-z0-9_-]", "_", call_id)[:64]
    return f"{started:%Y%m%dT%H%M%SZ}-{safe_id}-"


def has_its_first_name(folder: Path) -> bool:
    """Whether the record's first line shows that nobody has renamed the folder."""
    try:
        header = next(_entries(folder / RECORD_FILE), {})
        if "folder" in header:
            return bool(header["folder"] == folder.name)
        # Older records do not hold the name, but all of it follows from them except the digits.
        stem = folder_stem(header["call_id"], datetime.fromisoformat(header["started_at"]))
    except (UnreadableRecording, KeyError, TypeError, ValueError):
        return False
    return bool(re.fullmatch(re.escape(stem) + "[0-9a-f]{4}", folder.name))


def read_recording(path: Path) -> Recording:
    """`path` is a call's folder, or either file in it."""
    file = (path.parent if path.is_file() else path) / RECORD_FILE
    try:
        entries = list(_entries(file))
    except OSError as error:
        raise UnreadableRecording(f"cannot read {file}: {error.strerror}") from error
    if not entries or entries[0].get("format") != FORMAT:
        raise UnreadableRecording(f"{file} is not the record of a call")
    if (version := entries[0].get("version")) != VERSION:
        raise UnreadableRecording(
            f"{file} has format version {version}; upgrade Antiphon to read it"
        )
    return Recording(file.parent, entries[0], entries[1:])


def _entries(file: Path) -> Iterator[Entry]:
    with file.open("rb") as lines:
        for number, line in enumerate(iter(partial(lines.readline, _LONGEST_LINE), b""), 1):
            if len(line) == _LONGEST_LINE:
                raise UnreadableRecording(f"{file}, line {number}: over {_LONGEST_LINE} bytes")
            try:
                entry = json.loads(line) if line.strip() else {}
            except (ValueError, RecursionError):
                # A server that was killed, or ran out of disk, may have left half a line.
                if not line.endswith(b"\n"):
                    return
                entry = None
            if not isinstance(entry, dict):
                raise UnreadableRecording(f"{file}, line {number}: not a JSON object")
            at_s = entry.get("at_s", 0)
            if not (isinstance(at_s, int | float) and 0 <= at_s <= _LONGEST_CALL_S):
                raise UnreadableRecording(f"{file}, line {number}: at_s is no time in a call")
            if entry:
                yield entry
