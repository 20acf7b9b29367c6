"""Finds, by code alone, the values in a message that could fill a slot, in that slot's format."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from anyascii import anyascii

from antiphon.engine.forms.schemas import fits
from antiphon.engine.forms.slots import TRUTHS, UNITS, Shape, Slot
from antiphon.engine.language.values import Kind, Mention, mentions

KINDS = {
    Shape.DATE: (Kind.DATE,),
    Shape.WEEKDAY: (Kind.DATE,),
    Shape.TIME: (Kind.TIME,),
    Shape.DURATION: (Kind.DURATION, Kind.NUMBER),
    Shape.NUMBER: (Kind.NUMBER,),
    Shape.PHONE: (Kind.DIGITS,),
    Shape.CODE: (Kind.DIGITS, Kind.NUMBER),
    Shape.EMAIL: (Kind.EMAIL,),
}
"""The shapes that code works out, and the mentions that each is made from, best first."""
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
_MOST_SEARCHED = 6000
_SHORTEST_PHONE = 7
_CENTS = re.compile(r" (cents?|pence)\b", re.I)
_WHOLE_MONEY = re.compile(r"[$£€]|dollar|buck|pound|euro", re.I)
_DATE_FORMAT = re.compile(r"(YYYY|DD|MM)([-/.])(DD|MM)\2(YYYY|DD)", re.I)

_mentions = lru_cache(maxsize=512)(mentions)


@dataclass(frozen=True)
class Candidate:
    start: int
    end: int
    values: tuple[Any, ...]
    """More than one if the words are ambiguous, as "at seven" is."""
    doubtful: bool = False
    """The words are such a value only if one was asked for, as "seven" is a time."""
    allowed: bool = True
    """False if the schema rules the value out."""

    def overlaps(self, other: "Candidate") -> bool:
        return self.start < other.end and other.start < self.end


def candidates(slot: Slot, text: str, today: date, month: date | None = None) -> list[Candidate]:
    """`month` is the month under discussion, for a date such as "the 9th"."""
    found: list[Candidate] = []
    said = _mentions(text, today, month)
    for rank, kind in enumerate(KINDS.get(slot.shape, ())):
        for mention in (each for each in said if each.kind is kind):
            values = [
                list(_forms(slot, each, text, mention)) for each in _readings(slot, mention, text)
            ]
            fitting = [next((v for v in forms if _fits(slot, v)), None) for forms in values]
            chosen = [each for each in fitting if each is not None]
            shown = chosen or [forms[0] for forms in values if forms]
            doubtful = mention.doubtful or rank > 0
            new = Candidate(
                mention.start, mention.end, tuple(dict.fromkeys(shown)), doubtful, bool(chosen)
            )
            # "Two hours" is 120 minutes, and must not also be offered as 2.
            if shown and not (rank and _is_part_of_a_duration(mention, said)):
                found += [] if any(new.overlaps(other) for other in found) else [new]
    return found


def _readings(slot: Slot, mention: Mention, text: str) -> Sequence[Any]:
    """A sum of money is put in the slot's own unit: "fifty dollars" may be 5000 cents."""
    if mention.kind is not Kind.NUMBER or slot.shape is not Shape.NUMBER:
        return mention.readings
    if _CENTS.match(text, mention.end):
        return [(max if slot.in_cents else min)(mention.readings)]
    if slot.in_cents and _WHOLE_MONEY.search(text, max(0, mention.start - 1), mention.end + 8):
        return [each * 100 for each in mention.readings]
    return mention.readings


def _is_part_of_a_duration(number: Mention, said: list[Mention]) -> bool:
    spans = ((each.start, each.end) for each in said if each.kind is Kind.DURATION)
    return any(start <= number.start < end for start, end in spans)


def _fits(slot: Slot, value: Any) -> bool:
    return bool(slot.part) or fits(value, slot.schema)


def _forms(slot: Slot, reading: Any, text: str, mention: Mention) -> Iterator[Any]:
    """The ways in which the schema might want this value, likeliest first."""
    words = text[mention.start : mention.end]
    match reading:
        case date() if slot.shape is Shape.WEEKDAY:
            yield from (WEEKDAYS[reading.weekday()], WEEKDAYS[reading.weekday()].lower())
        case date():
            yield reading.strftime(date_format(slot))
        case time():
            if re.search(r"\b[ap]\.?m\b|12.hour", slot.description, re.I) and not (
                slot.part or "24" in slot.description
            ):
                yield spoken_time(reading)
            if slot.schema.get("format") == "time" or ":SS" in slot.description.upper():
                yield reading.isoformat()
            yield from (f"{reading:%H:%M}", reading.isoformat())
        case timedelta() if slot.schema.get("format") == "duration":
            yield f"PT{int(reading.total_seconds())}S"
        case timedelta() if slot.unit:
            yield from _numbers(Decimal(str(reading.total_seconds())) / UNITS[slot.unit], slot)
        case timedelta() if slot.schema.get("type", "string") == "string":
            yield words
        case timedelta():
            # With no unit named, a number of minutes is the usual meaning.
            yield from _numbers(Decimal(str(reading.total_seconds())) / 60, slot)
        case Decimal():
            yield from _numbers(reading, slot)
        case str() if slot.shape is Shape.EMAIL:
            yield reading
        case str() if slot.shape is Shape.CODE or len(reading) >= _SHORTEST_PHONE:
            # A hyphen between a code's letters and digits is part of the code.
            if slot.shape is Shape.CODE and re.fullmatch(r"[A-Z0-9-]*[A-Z][A-Z0-9-]*", words):
                yield words
            yield from (reading, words, f"{reading[:3]}-{reading[3:6]}-{reading[6:]}")
            if reading.isdecimal() and len(reading) < 19:
                yield int(reading)


def _numbers(amount: Decimal, slot: Slot) -> Iterator[Any]:
    number = int(amount) if amount == amount.to_integral_value() else round(float(amount), 6)
    as_text = slot.schema.get("type", "string") == "string"
    yield from (str(number), number) if as_text else (number, str(number))


def date_format(slot: Slot) -> str:
    if slot.part or not (found := _DATE_FORMAT.search(slot.description)):
        return "%Y-%m-%d"
    return found[0].upper().replace("YYYY", "%Y").replace("MM", "%m").replace("DD", "%d")


def spoken_time(moment: time) -> str:
    return f"{moment.hour % 12 or 12}:{moment:%M} {'AM' if moment.hour < 12 else 'PM'}"


def flag_value(slot: Slot, truth: bool) -> Any:
    """Some schemas spell a flag as the strings "True" and "False", or "yes" and "no"."""
    return next((each for each in slot.options if TRUTHS[str(each).lower()] is truth), truth)


def plain(value: Any) -> str:
    """A value's letters and digits, as they are compared."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = anyascii(str(value)).lower().replace("&", "and")
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        # 12.5 is not 125, nor -5 5.
        return text.rstrip("0").rstrip(".") if "." in text else text
    return re.sub(r"[^a-z0-9]", "", text)


def find_words(value: Any, text: str) -> Candidate | None:
    return next(find_all(value, text), None)


def find_all(value: Any, text: str) -> Iterator[Candidate]:
    """Where the text has this value as whole words, whatever its case and punctuation."""
    wanted = re.sub(r"\W", "", plain(value))
    words = _words(text)
    for first in range(len(words) if wanted else 0):
        joined = ""
        for last in range(first, len(words)):
            joined += words[last][0]
            if joined == wanted:
                yield Candidate(words[first][1], words[last][2], (value,))
            if joined == wanted or not wanted.startswith(joined):
                break


@lru_cache(maxsize=128)
def _words(text: str) -> list[tuple[str, int, int]]:
    return [
        (plain(found[0]), *found.span())
        for found in re.finditer(r"[^\W_]+|&", text[:_MOST_SEARCHED])
    ]
