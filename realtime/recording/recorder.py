"""Hands what happens in a call to a thread that writes it down."""

import logging
import queue
import secrets
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import anyio

from antiphon.engine.session import outputs
from antiphon.engine.session.commands import AppendAudio, Command, Configure
from antiphon.realtime.recording.files import CallFiles, Happening, open_call_files
from antiphon.realtime.recording.format import FORMAT, VERSION, folder_stem

log = logging.getLogger(__name__)

_MOST_WAITING_BYTES = 64 * 2**20
_ENTRY_BYTES = 1024
_IDLE_WRITE_S = 1.0
_FINISH_S = 3.0


class Recorder:
    """Owns one call's queue and writing thread. Trouble with the disk ends only the recording."""

    def __init__(
        self, directory: Path, on_failure: Callable[[], None], call_id: str, mask_cards: bool = True
    ) -> None:
        self._mask_cards = mask_cards
        started = datetime.now(UTC)
        # A client may choose its call's id, and may use it again within the second.
        self._folder = directory / (folder_stem(call_id, started) + secrets.token_hex(2))
        self._header = {
            "type": "call",
            "format": FORMAT,
            "version": VERSION,
            "call_id": call_id,
            "started_at": started.isoformat(timespec="milliseconds"),
            "folder": self._folder.name,
        }
        self._on_failure = on_failure
        self._started_at = anyio.current_time()
        self._notes: queue.SimpleQueue[tuple[float, Happening | str]] = queue.SimpleQueue()
        """Seconds into the call, and what happened. Text is the reason why the call ended."""
        # The event loop adds to the first count and the thread to the second, so neither locks.
        self._bytes_queued = 0
        self._bytes_written = 0
        self._accepting = True
        self._thread = threading.Thread(target=self._write, name="antiphon-recorder", daemon=True)
        self._thread.start()

    def on_command(self, command: Command) -> None:
        if isinstance(command, AppendAudio | Configure):
            self._note(command)

    def on_output(self, output: outputs.Output) -> None:
        self._note(output)

    async def finish(self, reason: str) -> None:
        """Waits a moment for the thread, so that a server which is stopping leaves whole files."""
        self._note(reason)
        with anyio.move_on_after(_FINISH_S, shield=True):
            while self._thread.is_alive():
                await anyio.sleep(0.01)

    def _note(self, what: Happening | str) -> None:
        if not self._accepting:
            return
        self._bytes_queued += _size(what)
        if self._bytes_queued - self._bytes_written > _MOST_WAITING_BYTES:
            self._give_up("the disk cannot keep up")
            what = "recording_stopped"
        self._notes.put((anyio.current_time() - self._started_at, what))

    def _give_up(self, cause: str) -> None:
        self._accepting = False
        log.warning("the recording %s has stopped, and the call goes on: %s", self._folder, cause)
        self._on_failure()

    # In the thread.

    def _write(self) -> None:
        try:
            with open_call_files(self._folder, self._mask_cards) as files:
                files.write(self._header, 0.0)
                self._write_until_end(files)
        except Exception as error:
            self._give_up(repr(error))

    def _write_until_end(self, files: CallFiles) -> None:
        elapsed_s = 0.0
        while True:
            try:
                elapsed_s, what = self._notes.get(timeout=_IDLE_WRITE_S)
            except queue.Empty:
                elapsed_s += _IDLE_WRITE_S
                files.write_audio(elapsed_s)
                continue
            if isinstance(what, str):
                files.end(what, elapsed_s)
                return
            files.add(what, elapsed_s)
            files.write_audio(elapsed_s)
            self._bytes_written += _size(what)


def _size(what: Happening | str) -> int:
    match what:
        case AppendAudio(data):
            return _ENTRY_BYTES + len(data)
        case outputs.AudioDelta(audio):
            return _ENTRY_BYTES + audio.nbytes
    return _ENTRY_BYTES
