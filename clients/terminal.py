"""Output for a terminal, which what callers and models say must not be able to steer."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import click

from antiphon.clients.errors import ClientError

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")


def printable(text: object) -> str:
    """The text on one line, with a space for each run of control characters."""
    return _CONTROLS.sub(" ", str(text))


@contextmanager
def errors_as_messages() -> Iterator[None]:
    """Ends a command with one line, and no traceback, when a call or a file fails."""
    try:
        yield
    except* (ClientError, OSError) as errors:
        raise click.ClickException(printable(errors.exceptions[0])) from None
