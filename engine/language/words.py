"""Splits a transcript into lower-case words, in any script."""

import re
import unicodedata

# `\w` leaves out combining marks, which would split Hindi at every vowel sign.
_MARKS = "".join(c for c in map(chr, range(0x300, 0x3100)) if unicodedata.category(c)[0] == "M")
# Thai, kana and Chinese are written without spaces, so each character counts as a word.
_UNSPACED = "\u0e01-\u0e2e\u3041-\u3096\u30a1-\u30fa\u3400-\u9fff"
_LETTERS = rf"(?:[^\W{_UNSPACED}]|[{_MARKS}])+"
# "Uh-uh" means no, so it must not fall apart into two hesitations.
_WORD = re.compile(rf"n?uh-uh\b|[{_UNSPACED}][{_MARKS}]*|{_LETTERS}(?:'{_LETTERS})*")


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("’", "'"))


def is_question(text: str) -> bool:
    return text.rstrip().rstrip("\"'”’)*").endswith(("?", "？", "؟"))


def closing_question(text: str) -> str:
    """The last sentence, if it is a question."""
    return re.split(r"[.!?]\s", text.strip())[-1] if is_question(text) else ""


def before_the_question(text: str, unheard: str) -> bool:
    """Whether the `unheard` end of `text` holds the whole of its last question."""
    asked_by = max(text.rfind(mark) for mark in "?？؟")
    question = re.split(r"[.!?:]\s", text[: asked_by + 1] if asked_by >= 0 else text)[-1]
    heard = len(text) - len(unheard)
    return bool(unheard.strip()) and heard <= text.rfind(question)
