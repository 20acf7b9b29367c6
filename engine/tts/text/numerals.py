"""English readings of words that hold digits: money, times, dates, measures and plain numbers."""

import re
from collections.abc import Callable

from num2words import num2words

from antiphon.engine.tts.text import english

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+"
_CURRENCY = f"[{''.join(english.CURRENCIES)}]"
_UNIT = "|".join(sorted(map(re.escape, english.UNITS), key=len, reverse=True))
_YEAR = r"1[1-9]\d\d|20\d\d"
_FRACTIONS = {2: ("half", "halves"), 4: ("quarter", "quarters")}

MONEY = re.compile(rf"({_CURRENCY})({_NUMBER})((?i:bn|[kmbt])\b)?")
MERIDIEM = re.compile(r"([ap])\.?m\b\.?", re.IGNORECASE)


def _spell(number: int, form: str = "cardinal") -> str:
    return str(num2words(number, to=form)).replace(",", "").replace("-", " ")


def digits(text: str) -> str:
    return " ".join(_spell(int(digit)) for digit in text if digit.isdecimal())


def number(text: str) -> str:
    whole, _, fraction = text.replace(",", "").partition(".")
    # Nobody reads a code, or a run of digits too long to take in, as a quantity.
    is_code = whole.startswith("0") or len(whole) > (15 if "," in text else 7)
    spoken = digits(whole) if is_code or not whole else _spell(int(whole))
    return f"{spoken} point {digits(fraction)}".strip() if fraction else spoken


def ordinal(text: str) -> str:
    return _spell(int(text), "ordinal")


def year(text: str) -> str:
    return _spell(int(text), "year")


def is_year(text: str) -> bool:
    return re.fullmatch(_YEAR, text) is not None


def unit(name: str, amount: str) -> str:
    return english.UNITS[name][amount != "1"]


def meridiem(letter: str) -> str:
    # A lone "a" would be read as the article.
    return "eigh em" if letter.lower() == "a" else "pee em"


def _money(match: re.Match[str]) -> str:
    symbol, amount, scale = match.groups()
    one, many, small_one, small_many = english.CURRENCIES[symbol]
    whole, _, cents = amount.partition(".")
    if scale:
        return f"{number(amount)} {english.SCALES[scale.lower()]} {many}"
    if len(cents) not in (0, 2):
        return f"{number(amount)} {many}"
    parts = []
    if whole.strip("0") or not cents.strip("0"):
        parts.append(f"{number(whole or '0')} {one if whole == '1' else many}")
    if cents.strip("0"):
        parts.append(f"{_spell(int(cents))} {small_one if cents == '01' else small_many}")
    return " and ".join(parts)


def _time(match: re.Match[str]) -> str:
    hour = int(match[1])
    minute = int(match[2] or 0)
    half = match[3]
    parts = [_spell(hour)]
    if minute:
        parts.append(_spell(minute) if minute >= 10 else f"oh {_spell(minute)}")
    elif not half:
        parts.append("o'clock" if 1 <= hour <= 12 else "hundred")
    return " ".join([*parts, meridiem(half)] if half else parts)


def _fraction(match: re.Match[str]) -> str:
    top = int(match[1])
    bottom = int(match[2])
    names = _FRACTIONS.get(bottom) or (ordinal(match[2]), ordinal(match[2]) + "s")
    return f"{_spell(top)} {names[top > 1]}" if top < bottom else f"{match[1]} over {match[2]}"


def _decade(match: re.Match[str]) -> str:
    spoken = year(match[1]) if len(match[1]) == 4 else number(match[1])
    return re.sub("y$", "ie", spoken) + "s"


def _date(match: re.Match[str]) -> str:
    return f"{english.MONTH_NAMES[int(match[2]) - 1]} {ordinal(match[3])}, {year(match[1])}"


def _telephone(match: re.Match[str]) -> str:
    return ", ".join(map(digits, re.findall(r"\d+", match[0])))


# The most particular shapes come first: each rule sees only the digits that earlier ones left.
_RULES: list[tuple[str | re.Pattern[str], Callable[[re.Match[str]], str]]] = [
    (r"\b(\d{4})-(0[1-9]|1[0-2])-([0-3]\d)\b", _date),
    (r"\b(?:\d{1,3}-)?\d{3}[-.]\d{3}[-.]\d{4}\b|\b\d{3}-(?!\d{2}00)\d{4}\b", _telephone),
    (rf"\b({_YEAR})[-–]({_YEAR})\b", lambda m: f"{year(m[1])} to {year(m[2])}"),
    (rf"(?<=\d)[-–](?={_CURRENCY}?\d)", lambda m: "to"),
    (rf"^[-−](?={_CURRENCY}?\.?\d)", lambda m: "minus"),
    (r"#(?=\d)", lambda m: "number"),
    (MONEY, _money),
    (r"(?i)\b([01]?\d)(?::([0-5]\d))?([ap])\.?m\b\.?", _time),
    (r"\b([01]?\d|2[0-3]):([0-5]\d)()(?![\d:])", _time),
    (r"\b(\d{1,6})(?:st|nd|rd|th)\b", lambda m: ordinal(m[1])),
    (r"\b((?:1\d|20)?\d0)'?s\b", _decade),
    (r"(?<![\d/])([1-9])/([2-9]|10)(?![\d/])", _fraction),
    (rf"(?<=\d)/({_YEAR})\b", lambda m: year(m[1])),
    (r"(?<=\d)[/:](?=\d)|(?<=[A-Za-z])-(?=\d)", lambda m: ""),
    (r"\d+(?:\.\d+){2,}", lambda m: " point ".join(map(number, m[0].split(".")))),
    (rf"({_NUMBER})({_UNIT})(?!\w)", lambda m: f"{number(m[1])} {unit(m[2], m[1])}"),
    (_NUMBER, lambda m: number(m[0])),
]


def read(word: str) -> str:
    """`word` with all its digits spelled out."""
    for pattern, reading in _RULES:
        word = _replace(pattern, reading, word)
    return " ".join(word.split())


def _replace(
    pattern: str | re.Pattern[str], reading: Callable[[re.Match[str]], str], word: str
) -> str:
    return re.sub(pattern, lambda match: f" {reading(match)} ", word)
