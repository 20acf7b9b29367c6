"""English readings of words that hold digits: money, times, dates, measures and plain numbers."""

import re
import unicodedata

from antiphon.engine.tts.text import english
from antiphon.engine.tts.text.locales import ENGLISH
from antiphon.engine.tts.text.tokens import Rules, rewrite

_NUMBER = r"(?:\d{1,3}(?:,\d\d)*(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+"
_CURRENCY = f"(?:{'|'.join(sorted(map(re.escape, english.CURRENCIES), key=len, reverse=True))})"
_UNIT = "|".join(sorted(map(re.escape, english.UNITS), key=len, reverse=True))
_YEAR = r"1[1-9]\d\d|20\d\d"
_FRACTIONS = {2: ("half", "halves"), 4: ("quarter", "quarters")}

MONEY = re.compile(rf"({_CURRENCY})({_NUMBER})(?:[-–]({_NUMBER}))?((?i:bn|[kmbt])\b)?")
MERIDIEM = re.compile(r"([ap])\.?m\b\.?", re.IGNORECASE)

_spell = ENGLISH.spell
_letter = ENGLISH.letter
_digits = ENGLISH.digits


def number(text: str) -> str:
    whole, _, fraction = text.replace(",", "").partition(".")
    # Nobody reads a code, or a run of digits too long to take in, as a quantity.
    is_code = whole.startswith("0") or len(whole) > (15 if "," in text else 7)
    spoken = _digits(whole) if is_code or not whole else _spell(int(whole))
    return f"{spoken} point {_digits(fraction)}".strip() if fraction else spoken


def ordinal(text: str) -> str:
    return _spell(int(text), "ordinal")


def year(text: str) -> str:
    return _spell(int(text), "year")


def is_year(text: str) -> bool:
    return re.fullmatch(_YEAR, text) is not None


def unit(name: str, amount: str) -> str:
    return english.UNITS[name][amount not in ("1", "-1")]


def per(name: str) -> str:
    return f"per {english.UNITS[name][0] if name in english.UNITS else name}"


def name_areas(text: str) -> str:
    """The raised digit of "40m²" belongs to its unit, and is no power of the number."""
    return re.sub(r"(?<=\d)(?:k?m|ft)²|(?<=\d)m³", lambda m: f" {english.UNITS[m[0]][1]}", text)


def house_number(text: str) -> str:
    figures = text.rstrip("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    spoken = year(figures) if len(figures) == 4 and figures.endswith("00") else _digits(figures)
    return f"{number(figures) if figures[1:] == '00' else spoken} {_letter(text[len(figures) :])}"


def meridiem(letter: str) -> str:
    return f"{_letter('A')} em" if letter.lower() == "a" else "pee em"


def _money(match: re.Match[str]) -> str:
    symbol, amount, upper, scale = match.groups()
    one, many, small_one, small_many = english.CURRENCIES[symbol]
    whole, _, cents = amount.partition(".")
    if scale or upper:
        amounts = " to ".join(number(each) for each in (amount, upper) if each)
        return f"{amounts} {english.SCALES[scale.lower()] if scale else ''} {many}"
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


def _fraction_sign(match: re.Match[str]) -> str:
    fraction = unicodedata.normalize("NFKC", match[2]).replace("⁄", "/")
    return f"{match[1]} and {fraction}" if match[1] else fraction


def _duration(match: re.Match[str]) -> str:
    """Leaves the hours and minutes to the rule for times."""
    seconds = str(int(match[3]))
    clock = f"{match[1]}:{match[2]}"
    return clock if seconds == "0" else f"{clock} and {seconds} {unit('sec', seconds)}"


def _decade(match: re.Match[str]) -> str:
    spoken = year(match[1]) if len(match[1]) == 4 else number(match[1])
    return re.sub("y$", "ie", spoken) + "s"


def _date(year_: str, month: str, day: str) -> str:
    spoken_year = year(year_) if len(year_) == 4 else number(year_)
    return f"{english.MONTH_NAMES[int(month) - 1]} {ordinal(day)}, {spoken_year}"


def _numeric_date(match: re.Match[str]) -> str:
    """1/2/2024 is in January or February by country, so only its numbers are said."""
    first, _, second, last = match.groups()
    month, day = sorted((int(first), int(second)))
    if 1 <= month <= 12 and (12 < day <= 31 or day == month):
        return _date(last, str(month), str(day))
    return f"{_spell(int(first))} {_spell(int(second))} {year(last) if is_year(last) else last}"


def _telephone(match: re.Match[str]) -> str:
    return ", ".join(map(_digits, re.findall(r"\d+", match[0])))


# The most particular shapes come first: each rule sees only the digits that earlier ones left.
_RULES: Rules = [
    (r"\b(\d{4})([-/.])(0?[1-9]|1[0-2])\2([0-3]?\d)(?:\b|T)", lambda m: _date(m[1], m[3], m[4])),
    (rf"(?<![\w.])(\d\d?)([-/]|\.(?=\d+\.\d{{4}}))(\d\d?)\2({_YEAR}|\d\d)\b", _numeric_date),
    (r"\b(?:\d{1,3}-)?\d{3}[-.]\d{3}[-.]\d{4}\b|\b1-8\d\d-(?=[A-Z])", _telephone),
    (rf"\b({_YEAR})[-–]({_YEAR}|\d\d)\b", lambda m: f"{year(m[1])} to {year(m[2])}"),
    (r"\b24/7\b", lambda m: "twenty four seven"),
    (r"(\d*)([¼-¾⅐-⅞])", _fraction_sign),
    (r"\b(\d)'(\d\d?)(?!\d)", lambda m: f"{m[1]} foot {m[2]}"),
    (r"#(?=\d)", lambda m: "number"),
    (rf"(?<=[\w%])[-–](?={_CURRENCY}\d)", lambda m: "to"),
    (r"\b(\d{1,3}(?:\.\d{3})+),(\d\d?)\b", lambda m: f"{m[1].replace('.', ',')}.{m[2]}"),
    (rf"({_CURRENCY}) +(minus +)?({_NUMBER})", lambda m: f"{m[2] or ''}{m[1]}{m[3]}"),
    (rf"({_NUMBER})([€£$])(?!\d)", lambda m: f"{m[2]}{m[1]}"),
    (r"(?<=\w)/([A-Za-z]+)$", lambda m: per(m[1])),
    (MONEY, _money),
    (r"(?i)(?:(?<=[\d%°])|(?<=[\d.][ap]m)|(?<=[ap]\.m\.)|(?<=°[CF]))[-–](?=\d)", lambda m: "to"),
    (r"\b(\d\d?):([0-5]\d):([0-5]\d)(?!\d)", _duration),
    (r"(?i)\b([01]?\d)(?:[:.]([0-5]\d))?([ap])\.?m\b\.?", _time),
    (r"\b([01]?\d|2[0-3]):([0-5]\d)()(?![\d:])", _time),
    (r"\b(\d{1,6})(?:st|nd|rd|th)\b", lambda m: ordinal(m[1])),
    (r"\b((?:1\d|20)?\d0)'?s\b", _decade),
    (r"(?<![\d/])([1-9])/([2-9]|10|16)(?![\d/])", _fraction),
    (
        rf"\b(0?[1-9]|1[0-2])/({_YEAR})\b",
        lambda m: f"{english.MONTH_NAMES[int(m[1]) - 1]} {year(m[2])}",
    ),
    (r"(?<=\d)/(?=\d)", lambda m: "over"),
    # Minutes and seconds, or an even split. Any other colon is that of a ratio.
    (r"(?<=\d):(?=[0-5]\d(?!\d))", lambda m: ""),
    (r"(?<=\d):(?=\d)", lambda m: "to"),
    (r"(?<=[A-Za-z])-(?=\d)|(?<=\d)-(?=[A-Za-z])", lambda m: ""),
    (r"\d+(?:\.\d+){2,}", lambda m: " point ".join(map(number, m[0].split(".")))),
    (r"(?<=\d)k\b", lambda m: "thousand"),
    # Joined to a number, "m" may be meters, minutes or millions, and "L" a seat.
    (
        rf"({_NUMBER})(?![mL]\b)({_UNIT})(?![A-Za-z])",
        lambda m: f"{number(m[1])} {unit(m[2], m[1])}",
    ),
    (r"(?<=\d)A\b|\bA(?=\d)", lambda m: _letter("A")),
    (_NUMBER, lambda m: number(m[0])),
]


def read(word: str) -> str:
    """`word` with all its digits spelled out."""
    return " ".join(rewrite(word, _RULES).split())
