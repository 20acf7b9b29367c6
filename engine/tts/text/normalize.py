"""From written words to spoken ones, one for one, so that each keeps its place in the audio."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import emoji

from antiphon.engine.tts.text import english, numerals

_MARKUP = re.compile(
    r"""
      ^```\w*$                    # a code fence and its language
    | \]\([^\s)]*\)?              # a link's target; its text is spoken
    | !(?=\[) | \[\^?\d+\]        # an image's mark; a footnote
    | </?[a-zA-Z]+/?>             # an HTML tag
    | ^(?:\#+|>+|[-+•]|[-=:|]{3,})$   # a heading, quotation, bullet or rule
    """,
    re.VERBOSE,
)
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_DECORATION = re.compile(r"[*`~|\\\[\]{}<>^\"“”«»]|\#(?!\d)")
_PARTS = re.compile(r"[('‘_]*(.*?)[)'’_]*([.,;:!?…。！？，、；]*)[)'’_]*", re.DOTALL)
_ADDRESS = re.compile(
    r"(?:https?://)?(?:www\.)?([\w.+-]+@)?((?:[A-Za-z0-9-]+\.)+[a-z]{2,})(?:[/:?#]\S*)?"
)
_AMOUNT = re.compile(r"-?[\d.,/–-]*\d")
_OPERATORS = {"*": "times", "x": "times", "-": "minus", "+": "plus", "/": "divided by"}
_OPERATORS |= {"<": "is less than", ">": "is greater than"}


@dataclass(frozen=True)
class _Token:
    text: str = ""
    marks: str = ""
    """The punctuation that follows it."""


def spoken_words(words: Sequence[str], language: str | None) -> list[str]:
    """What to say for each of a clause's words: maybe several words, maybe nothing.

    Markup and emoji go in any language. Only English is spelled out further; other languages
    are left to the voice's own rules.
    """
    tokens = [_tokenize(word) for word in words]
    if language is None or not language.startswith("en"):
        spoken = [token.text + token.marks for token in tokens]
    else:
        padded = [_Token(), *tokens, _Token()]
        spoken = [_read(*padded[at : at + 3]) for at in range(len(tokens))]
        for at, word in enumerate(words):
            between_numbers = padded[at].text[-1:].isdigit() and padded[at + 2].text[:1].isdigit()
            if between_numbers and word.strip() in _OPERATORS:
                spoken[at] = _OPERATORS[word.strip()]
    return _without_bare_marks(spoken)


def _without_bare_marks(spoken: list[str]) -> list[str]:
    """Punctuation that stands alone has no sound, but still shapes the word before it."""
    last = None
    for at, word in enumerate(spoken):
        if any(c.isalnum() or c == "%" or unicodedata.category(c) == "Sc" for c in word):
            last = at
            continue
        spoken[at] = ""
        mark = "," if word in ("–", "--") else word[:1]
        if last is not None and mark in set(".,;:!?") and spoken[last][-1].isalnum():
            spoken[last] += mark
    return spoken


def _tokenize(word: str) -> _Token:
    text = unicodedata.normalize("NFC", _COLOUR_CODE.sub("", word).strip())
    text = emoji.replace_emoji(text, " ").replace("℃", "°C").replace("℉", "°F")
    # Control characters and lone surrogates would end or break the phonemizer's input.
    text = "".join(c for c in text if unicodedata.category(c) not in ("Cc", "Cs", "Cf", "Co"))
    text = _DECORATION.sub("", _MARKUP.sub("", text)).strip()
    parts = _PARTS.fullmatch(text)
    assert parts is not None
    marks = "," if parts[2] in ("...", "…") else parts[2]
    text = re.sub(r"^\.+(?!\d)", "", parts[1]).replace("_", " ").replace("—", ", ")
    return _Token(text.strip(), marks)


def _read(before: _Token, token: _Token, after: _Token) -> str:
    if token.marks.startswith(".") and (expansion := _abbreviation(before, token, after)):
        return expansion + token.marks[1:]
    if any(map(str.isdecimal, token.text)) and not _ADDRESS.fullmatch(token.text):
        text = _numeral(before, token, after)
    else:
        text = _word(before, token)
    for symbol, name in english.SYMBOLS.items():
        text = text.replace(symbol, f" {name} ")
    return " ".join(text.split()).replace(" ,", ",") + token.marks


def _abbreviation(before: _Token, token: _Token, after: _Token) -> str | None:
    key = token.text.lower() + "."
    if key == "no.":
        return "number" if after.text[:1].isdigit() else None
    if key in ("st.", "dr.") and before.text and not after.text[:1].isupper():
        return "street" if key == "st." else "drive"
    if before.text[-1:].isdigit():
        if token.text in english.UNITS:
            return None
        if half := numerals.MERIDIEM.fullmatch(key):
            return numerals.meridiem(half[1])
    return english.LEADING_ABBREVIATIONS.get(key) or english.ABBREVIATIONS.get(key)


def _numeral(before: _Token, token: _Token, after: _Token) -> str:
    """Digits whose reading depends on the words around them."""
    text = token.text
    following = "" if token.marks else after.text
    if (money := numerals.MONEY.fullmatch(text)) and following in english.SCALES.values():
        return numerals.number(money[2])
    if text.endswith(":00") and numerals.MERIDIEM.fullmatch(following):
        return numerals.read(text.removesuffix(":00").lstrip("0"))
    if re.fullmatch(r"\d{3} \d{3}-\d{4}", f"{text} {following}"):
        return numerals.digits(text) + ","
    follows_month = before.text.istitle() and before.text.lower() in english.MONTHS
    if follows_month and re.fullmatch(r"[12]?\d|3[01]", text):
        return numerals.ordinal(text)
    if numerals.is_year(text):
        counts_something = following in english.UNITS or following.endswith("s")
        dated = before.text.lower() in english.BEFORE_A_YEAR or not counts_something
        if dated and following not in english.UNITS:
            return numerals.year(text)
    return numerals.read(text)


def _word(before: _Token, token: _Token) -> str:
    text = token.text
    if address := _ADDRESS.fullmatch(text):
        # A person names the site and leaves out the path.
        return ((address[1] or "") + address[2]).replace(".", " dot ")
    if not before.marks:
        if (money := numerals.MONEY.fullmatch(before.text)) and text in english.SCALES.values():
            return f"{text} {english.CURRENCIES[money[1]][1]}"
        if text in english.UNITS and _AMOUNT.fullmatch(before.text):
            return numerals.unit(text, before.text)
        if text in english.CURRENCIES and _AMOUNT.fullmatch(before.text):
            return english.CURRENCIES[text][before.text != "1"]
        if before.text[-1:].isdigit() and (half := numerals.MERIDIEM.fullmatch(text)):
            return numerals.meridiem(half[1])
    return text
