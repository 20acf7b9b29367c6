"""Writes one call's two files. Everything here blocks, and runs in the recorder's thread."""

import json
import wave
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from antiphon.engine.audio.pcm import encode
from antiphon.engine.session import outputs
from antiphon.engine.session.commands import AppendAudio, Configure
from antiphon.realtime.recording.entries import entry_for, without_cards
from antiphon.realtime.recording.format import AUDIO_FILE, RATE, RECORD_FILE, Entry
from antiphon.realtime.recording.mixer import Mixer

Happening = AppendAudio | Configure | outputs.Output

_WRITE_EVERY_S = 0.5


@contextmanager
def open_call_files(folder: Path, mask_cards: bool = True) -> Iterator["CallFiles"]:
    folder.mkdir(mode=0o700, parents=True)
    with (
        (folder / RECORD_FILE).open("w", encoding="utf-8", errors="replace", buffering=1) as record,
        (folder / AUDIO_FILE).open("wb", buffering=0) as audio_file,
        wave.open(audio_file, "wb") as audio,
    ):
        audio.setparams((2, 2, RATE, 0, "NONE", ""))
        audio.writeframes(b"")
        yield CallFiles(record, audio, mask_cards)


class CallFiles:
    """Owns the open files. Both are valid after every write, in case the server is killed."""

    def __init__(self, record: IO[str], audio: wave.Wave_write, mask_cards: bool) -> None:
        self._mask_cards = mask_cards
        self._record = record
        self._audio = audio
        self._mixer = Mixer()
        self._written_at_s = 0.0
        self._settings: Entry = {}

    def add(self, happening: Happening, elapsed_s: float) -> None:
        match happening:
            case AppendAudio(data, audio_format):
                # One append may hold half an hour, so it is mixed and written a second at a time.
                second = audio_format.bytes_per_second
                for start in range(0, len(data), second):
                    self._mixer.hear(data[start : start + second], audio_format, elapsed_s)
                    self.write_audio(elapsed_s)
            case Configure(config):
                tools = [tool.name for tool in config.reply.tools]
                settings = {"instructions": config.reply.instructions, "tools": tools}
                if settings != self._settings:
                    self._settings = settings
                    self.write({"type": "settings"} | settings, elapsed_s)
            case outputs.AudioDelta():
                self._mixer.play(happening.audio, happening.response_id, elapsed_s)
            case outputs.OutputCleared(response_id) | outputs.ResponseDone(
                response_id, "interrupted" | "cancelled"
            ):
                self._mixer.stop(response_id, elapsed_s)
        if not isinstance(happening, AppendAudio | Configure) and (entry := entry_for(happening)):
            self.write(entry, elapsed_s)

    def write(self, entry: Entry, elapsed_s: float) -> None:
        entry = without_cards(entry) if self._mask_cards else entry
        timed = {"at_s": round(self._mixer.position_s(elapsed_s), 3)} | entry
        self._record.write(json.dumps(timed, ensure_ascii=False) + "\n")

    def end(self, reason: str, elapsed_s: float) -> None:
        """The audio's exact length lets a reader tell that the two files belong together."""
        self.write_audio(elapsed_s, last=True)
        frames = self._audio.getnframes()
        self.write({"type": "end", "reason": reason, "audio_frames": frames}, elapsed_s)

    def write_audio(self, elapsed_s: float, last: bool = False) -> None:
        position_s = self._mixer.position_s(elapsed_s)
        if last or position_s >= self._written_at_s + _WRITE_EVERY_S:
            self._written_at_s = position_s
            # This also corrects the length in the header.
            self._audio.writeframes(encode(self._mixer.take(elapsed_s, last).ravel(), "pcm16"))
