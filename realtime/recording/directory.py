"""The folder that holds the recordings: that it can be written, and how long they are kept."""

import logging
import tempfile
import time
from pathlib import Path

import anyio
import anyio.to_thread

from antiphon.engine.errors import SetupError
from antiphon.realtime.recording.format import AUDIO_FILE, RECORD_FILE, has_its_first_name

log = logging.getLogger(__name__)

_SWEEP_EVERY_S = 3600
_DAY_S = 86_400


def prepare(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise SetupError(f"cannot write to --record-dir {directory}: {error.strerror}") from error


async def enforce_retention(directory: Path, days: float) -> None:
    while True:
        await anyio.to_thread.run_sync(delete_expired, directory, days, abandon_on_cancel=True)
        await anyio.sleep(_SWEEP_EVERY_S)


def delete_expired(directory: Path, days: float) -> None:
    """Deletes only the recorder's own files, since people keep notes beside them."""
    oldest = time.time() - days * _DAY_S
    for record in directory.glob(f"*/{RECORD_FILE}"):
        folder = record.parent
        try:
            expired = record.stat().st_mtime < oldest
            if expired and not folder.is_symlink() and has_its_first_name(folder):
                (folder / AUDIO_FILE).unlink(missing_ok=True)
                record.unlink()
                if not any(folder.iterdir()):
                    folder.rmdir()
        except FileNotFoundError:
            pass  # Another worker has deleted it.
        except OSError as error:
            log.warning("cannot delete the expired recording %s: %s", folder, error.strerror)
