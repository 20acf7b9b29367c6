"""Reads the text files that commands are given."""

from pathlib import Path

import click

from antiphon.engine.errors import SetupError
from antiphon.engine.runtime import text_files


def read_text(path: Path) -> str:
    try:
        return text_files.read_text(path)
    except SetupError as error:
        raise click.ClickException(str(error)) from error
