"""English readings of days and months, which only their neighbours show to be parts of a date."""

import re

from antiphon.engine.tts.text import english, numerals
from antiphon.engine.tts.text.codes import Counts
from antiphon.engine.tts.text.tokens import Line

_DAY = re.compile(r"(?:[0-2]?\d|3[01])(?:st|nd|rd|th)?")
_DAY_AND_MONTH = r"(?:(?:0?[1-9]|1[0-2])/(?:[0-2]?\d|3[01])|(?:[12]\d|3[01])/(?:0?[1-9]|1[0-2]))"
_SLASHED = re.compile(rf"(?!24/7$){_DAY_AND_MONTH}(?:[-–]{_DAY_AND_MONTH})?")


def read(line: Line, at: int, counts: Counts) -> str | None:
    """With the word's punctuation, less the full stop of an abbreviation."""
    token = line[at]
    if name := _weekday(line, at) or _month(line, at, counts):
        goes_on = line[at + 1].text[:1].islower() or _is_date(line[at + 1].text)
        return name + (token.marks.removeprefix(".") if goes_on else token.marks)
    if _SLASHED.fullmatch(token.text) and not _is_amount(line, at, counts):
        # The month comes first in some countries only, so this is read as it is written.
        dates = (re.findall(r"\d+", date) for date in re.split("[-–]", token.text))
        return " to ".join(" slash ".join(map(numerals.number, d)) for d in dates) + token.marks
    days = re.fullmatch(r"([0-3]?\d)(?:[-–]([0-3]?\d))?", token.text)
    if not days or counts(line.after(at)):
        return None
    ordinals = " to ".join(numerals.ordinal(day) for day in days.groups() if day)
    if _is_month(line[at - 1].text) and line[at - 1].marks in ("", "."):
        return ordinals + token.marks
    if _is_month(line.after(at)):
        return f"{'' if line[at - 1].lower == 'the' else 'the '}{ordinals} of"
    return None


def _is_month(word: str) -> bool:
    return word[:1].isupper() and word.lower() in english.MONTHS


def _is_date(word: str) -> bool:
    return word[:1].isdecimal() or _is_month(word) or bool(_short_weekday(word))


def _short_weekday(word: str) -> str | None:
    return english.DAYS.get(f"{word.lower()}.") if word.istitle() else None


def _weekday(line: Line, at: int) -> str | None:
    """ "Sat" and "Sun" are words too, and "Mon" and "Thu" are names."""
    name = _short_weekday(line[at].text)
    if name in (None, "Tuesday", "Friday"):
        return name
    listed = any(_short_weekday(line[at + step].text) for step in (-2, -1, 2))
    cues = english.BEFORE_A_DATE | {"next", "every"}
    announced = line.before(at).lower() in cues and not line.after(at).istitle()
    dotted = line[at].marks[:1] == "." and line[at + 1].text[:1].islower()
    return name if _is_date(line[at + 1].text) or listed or announced or dotted else None


def _month(line: Line, at: int, counts: Counts) -> str | None:
    """ "Jan" is a name too, so it takes a day or a year to make it a month."""
    token = line[at]
    if token.marks[:1] == "." or not _is_month(token.text):
        return None
    following = line.after(at)
    numbered = _DAY.match(following) and not counts(line.after(at + 1))
    dated = numbered or _DAY.fullmatch(re.split("[-–]", line.before(at))[-1])
    return english.ABBREVIATIONS.get(f"{token.lower}.") if dated else None


def _is_amount(line: Line, at: int, counts: Counts) -> bool:
    """Whether something shows 3/4 to be a fraction or a score."""
    before = line.before(at).lower()
    following = line.after(at)
    if before in english.BEFORE_A_DATE or before.title() in english.DAYS.values():
        return False
    measured = following in english.AFTER_A_FRACTION or counts(following)
    in_a_sum = not {before, following}.isdisjoint("+=×*")
    return measured or in_a_sum or before.isdecimal() or before in ("a", "take", "rated", "scored")
