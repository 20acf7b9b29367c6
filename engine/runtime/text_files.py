"""Reads text files that users write."""

import codecs
from pathlib import Path

from antiphon.engine.errors import SetupError


def read_text(path: Path) -> str:
    """UTF-8, or what a byte order mark says. Anything else is refused, as a guess would misread."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from error
    encoding = "utf-8-sig"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-32" if data.startswith(codecs.BOM_UTF32_LE) else "utf-16"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{path}, line {line}: not UTF-8; save it as UTF-8") from error
    if "\0" in text:
        raise SetupError(f"{path} is not UTF-8 text; save it as UTF-8")
    return text.rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
