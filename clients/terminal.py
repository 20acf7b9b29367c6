"""Keeps what callers and models say from steering a terminal."""

import re

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")


def printable(text: object) -> str:
    """The text on one line, with a space for each run of control characters."""
    return _CONTROLS.sub(" ", str(text))
