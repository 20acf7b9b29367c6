"""Finds models by hub id or folder, and keeps their converted forms in a per-user cache."""

import hashlib
import logging
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import platformdirs
from filelock import FileLock
from tqdm import tqdm

from antiphon.engine.errors import SetupError

log = logging.getLogger(__name__)


def default_cache_dir() -> Path:
    return platformdirs.user_cache_path("antiphon")


def fetch(source: str, patterns: Sequence[str] | None = None, revision: str | None = None) -> Path:
    """The folder that holds `source`: itself, or a download of the files matching `patterns`."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        return folder
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise SetupError(f"{source!r} is neither a folder nor a hub id such as 'owner/name'")
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        allowed = list(patterns) if patterns else None
        return Path(snapshot_download(source, allow_patterns=allowed, revision=revision))
    except Exception as error:
        cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        raise SetupError(
            f"cannot download {source} ({cause}). Check the name and the network, "
            "or give a folder that holds the model"
        ) from error


def cache_entry(cache_dir: Path, recipe: str, source: str) -> Path:
    """Where `source` lies once `recipe` has converted it. A changed folder gets a new entry."""
    path = Path(source).expanduser()
    identity = source
    if path.exists():
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        stamps = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()]
        identity = f"{path.resolve()}{stamps}"
    digest = hashlib.sha256(identity.encode()).hexdigest()[:10]
    return cache_dir.expanduser() / recipe / f"{path.name}-{digest}"


def converted(cache_dir: Path, recipe: str, source: str, convert: Callable[[Path], None]) -> Path:
    """The cache entry for `source`, which `convert` fills on first use.

    The entry appears by one rename, so an interrupted start leaves nothing half made, and an
    entry that exists is used without touching the network. Name a changed recipe anew.
    """
    entry = cache_entry(cache_dir, recipe, source)
    if entry.is_dir():
        return entry
    scratch = entry.with_name(entry.name + ".partial")
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_name(entry.name + ".lock")):
            if not entry.is_dir():
                log.info("preparing %s; this happens once", source)
                shutil.rmtree(scratch, ignore_errors=True)
                scratch.mkdir()
                try:
                    convert(scratch)
                    scratch.rename(entry)
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise SetupError(f"cannot prepare {source} in {cache_dir}: {error}") from error
    return entry


def run_converter(source: str, module: str, *arguments: str | Path) -> None:
    """Runs a converter in a process of its own, which takes torch's memory with it at exit."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    progress = tqdm(desc=f"Converting {source}", bar_format="{desc}: {elapsed}", disable=None)
    with tempfile.TemporaryFile("w+", errors="replace") as output, progress:
        with subprocess.Popen(command, stdout=output, stderr=output) as process:
            while process.poll() is None:
                time.sleep(0.5)
                progress.refresh()
        if process.returncode:
            output.seek(0)
            cause = (output.read().strip().splitlines() or ["the converter was killed"])[-1]
            raise SetupError(f"cannot convert {source}: {cause}")
