"""The stored form of a call. docs/recording.md describes it.

Every later release must read what this one writes. New fields and new kinds of entry may be added
freely, since readers skip what they do not know. Any other change needs a new VERSION.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from antiphon.engine.audio.pcm import PcmDecoder, Samples

FORMAT = "antiphon-call"
VERSION = 1
RECORD_FILE = "record.jsonl"
AUDIO_FILE = "audio.wav"
RATE = 24_000
_WAV_HEADER_BYTES = 44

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
        try:
            data = (self.folder / AUDIO_FILE).read_bytes()[_WAV_HEADER_BYTES:]
        except OSError as error:
            raise UnreadableRecording(f"cannot read {error.filename}: {error.strerror}") from error
        samples = PcmDecoder().decode(data)
        return np.reshape(samples[: len(samples) // 2 * 2], (-1, 2))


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
        for number, line in enumerate(lines, 1):
            try:
                entry = json.loads(line) if line.strip() else {}
            except ValueError:
                # A server that was killed, or ran out of disk, may have left half a line.
                if not line.endswith(b"\n"):
                    return
                entry = None
            if not isinstance(entry, dict):
                raise UnreadableRecording(f"{file}, line {number}: not a JSON object")
            if entry:
                yield entry
