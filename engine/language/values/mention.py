"""What every finder returns, and the plain form of the text that they all search.

The finders' patterns repeat only a bounded number of times, so a search takes linear time.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


class Kind(Enum):
    DATE = auto()
    TIME = auto()
    DURATION = auto()
    NUMBER = auto()
    DIGITS = auto()
    EMAIL = auto()


@dataclass(frozen=True)
class Mention:
    kind: Kind
    start: int
    end: int
    readings: tuple[Any, ...]  # Several when ambiguous, likeliest first.
    doubtful: bool = False  # Only a value if something asks for one, as "one" in "that one".


GAP = "[ -]{1,3}"
_MARKS = str.maketrans('’‘"”–—‑−', "''''----")


def plain(text: str) -> str:
    """Lower case with ASCII digits and marks, letter for letter so that offsets still hold."""
    return "".join(
        str(unicodedata.decimal(c)) if c.isdecimal() else " " if c.isspace() else c.lower()[0]
        for c in text.translate(_MARKS)
    )


def without(text: str, taken: Iterable[Mention]) -> str:
    """Blots out words that have been read, so that the next finder does not read them again."""
    letters = list(text)
    for mention in taken:
        letters[mention.start : mention.end] = "~" * (mention.end - mention.start)
    return "".join(letters)


def before(pattern: str, text: str, at: int) -> re.Match[str] | None:
    """Matches the few words that end at an offset."""
    return re.compile(rf"(?<!\w)(?:{pattern}) {{0,3}}$").search(text, max(0, at - 50), at)


def after(pattern: str, text: str, at: int) -> re.Match[str] | None:
    """Matches the few words that start at an offset."""
    return re.compile(rf"[ -]{{0,3}}(?:{pattern})(?!\w)").match(text, at)
