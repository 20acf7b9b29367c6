"""A written word, taken apart into what is read and the punctuation after it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

_MARKS = ".,;:!?…。！？，、；"
_OPENERS = "(['‘\"“«{_*|"
_CLOSERS = ")]'’\"”»}_*|"
_EQUIVALENTS = str.maketrans(
    {"℃": "°C", "℉": "°F", "′": "'", "″": '"', "‑": "-", "‐": "-", "‒": "-", "⁄": "/", "μ": "µ"}
    | {"～": "~", "∼": "~", "％": "%", "＄": "$", "＋": "+", "➡": "→", "⇒": "→"}
)
_ARROWS_AND_PAIRS = {"->": "→", "=>": "→", "<=": "≤", ">=": "≥", "!=": "≠", "==": "=", "+/-": "±"}
_PAIR = re.compile("|".join(map(re.escape, _ARROWS_AND_PAIRS)))

Rules = list[tuple[str | re.Pattern[str], Callable[[re.Match[str]], str]]]
"""Each is a pattern, and the function that reads a match of it."""


@dataclass(frozen=True)
class Token:
    text: str = ""
    marks: str = ""
    """The punctuation that follows it."""
    written: str = ""
    """With its brackets and asterisks, which sometimes mean something."""
    opens_line: bool = False

    @property
    def lower(self) -> str:
        return self.text.lower()


def tokenize(written: str, opens_line: bool) -> Token:
    """`written` has no markup left. Stripping is used throughout, as a regex could backtrack."""
    written = _PAIR.sub(lambda pair: _ARROWS_AND_PAIRS[pair[0]], written.translate(_EQUIVALENTS))
    if not written.isascii():
        written = "".join(str(int(c)) if c.isdecimal() else c for c in written)
    if written.startswith("<") and written.rstrip(_MARKS).endswith(">"):
        written = written[1:].replace(">", "")
    body = written.rstrip(_MARKS + _CLOSERS + " ")
    marks = "".join(c for c in written[len(body) :] if c in _MARKS)
    text = body.lstrip(_OPENERS + " ")
    if not re.match(r"\.\d", text):
        text = text.lstrip(".… ")
    return Token(text, "," if marks in ("...", "…") else marks, written, opens_line)


def rewrite(text: str, rules: Rules) -> str:
    """Applies each rule in turn, and puts spaces around its readings."""
    for pattern, reading in rules:
        text = re.sub(pattern, lambda match: f" {reading(match)} ", text)  # noqa: B023 (used at once)
    return text


class Line:
    """The tokens of a clause and of the text before it. Beyond either end, tokens are empty."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens

    def __getitem__(self, at: int) -> Token:
        return self.tokens[at] if 0 <= at < len(self.tokens) else Token()

    def before(self, at: int) -> str:
        """The word before, unless punctuation or a line break parts the two."""
        return "" if self[at - 1].marks or self[at].opens_line else self[at - 1].text

    def after(self, at: int) -> str:
        return "" if self[at].marks or self[at + 1].opens_line else self[at + 1].text
