"""Finds which of the caller's facts a text mentions, and whether it has them right.

It shares no code with the server's reading of values, so that one mistake cannot hide another.
"""

import calendar
import re
from collections.abc import Iterator
from datetime import date
from difflib import SequenceMatcher

from benchmarks.whole_calls.cases import Fact

SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen""".split()
_ORDINALS = """zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh
twelfth thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth""".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_NUMBERS = {word: str(n) for n, word in enumerate(SMALL)}
_NUMBERS |= {word: f"{n}th" for n, word in enumerate(_ORDINALS)}
_NUMBERS |= {"twentieth": "20th", "thirtieth": "30th"}
for _n, _ten in enumerate(_TENS, start=2):
    _NUMBERS[_ten] = f"{_n}0"
    _NUMBERS |= {f"{_ten} {w}": f"{_n}{_NUMBERS[w]}" for w in SMALL[1:10] + _ORDINALS[1:10]}
_NUMBER = "|".join(sorted(_NUMBERS, key=len, reverse=True)).replace(" ", "[ -]")

_MONTHS = [name.lower() for name in calendar.month_abbr]
_MONTH = "|".join([*calendar.month_name[1:], "sept", *_MONTHS[1:]])
_WEEKDAY = "|".join(calendar.day_name)
_YEAR = r"(?:,? (?P<year>20 ?\d\d)\b)?"
_DATES = (
    r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)",
    r"(?P<month>\d\d?)/(?P<day>\d\d?)(?:/(?P<year>\d{4}))?",
    rf"(?P<month>{_MONTH}) (?:the )?(?P<day>\d\d?)(?:st|nd|rd|th)?{_YEAR}",
    rf"(?P<day>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<month>{_MONTH}){_YEAR}",
    r"the (?P<day>\d\d?)(?:st|nd|rd|th)",
)
_DAYS_AHEAD = {"day after tomorrow": 2, "tomorrow": 1, "today": 0, "tonight": 0}
_HALF = r" ?(?P<half>[ap]m|in the morning|in the afternoon|in the evening|at night)"
_CLEAR_TIMES = (
    rf"(?P<by>half|quarter|5|10|20|25)(?: minutes)? (?P<way>past|after|to) (?P<hour>\d\d?)"
    rf"(?! [A-Z]\w+ (?:street|road|lane|avenue))(?:{_HALF})?",
    rf"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?::00)?(?:{_HALF})?",
    rf"(?P<hour>\d\d?)(?:[ -](?P<minute>\d\d|0 \d))?(?: o'clock)?{_HALF}",
    r"(?P<hour>\d\d?) (?:o'clock|hundred)",
)
# These could be a part of a phone number, so they are looked for after those.
_BARE_TIMES = (
    r"(?P<hour>\d\d?)[ -](?P<minute>[0-5]\d)",
    r"(?<=\bat )(?P<hour>\d\d?)",
)
_NOT_A_COUNT = r"\d+ (?:minutes?|hours?|moment|more|last|high)|(?:that|this) 1"
_NOT_A_NAME = rf"(?:{_WEEKDAY}|{_MONTH}|today|tomorrow|tonight|I|the)\b"
_PLACES = ("pickup", "destination")


def has(pattern: str, text: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", text, re.I))


def mentions(text: str, facts: dict[str, Fact], today: date) -> dict[str, bool]:
    """For each fact that the text gives a value for, whether that value is the caller's."""
    rest = _Rest(text)
    found: dict[str, bool | None] = {}
    for key, fact in facts.items():
        if fact.kind == "words":
            # Only places can change places.
            others = [facts[k].value for k in _PLACES if key in _PLACES and k != key]
            found[key] = _words(rest.text, fact, others)
    # Each step removes what it has read, so that a house number is not taken for a head count.
    rest.take(r"(?<=\$)[\d.]+|[\d.]+ dollars")
    rest.take(r"\d+ (?:\w+ )?(?:street|road|lane|avenue|st|rd|ave)")
    dates = rest.take(*_DATES)
    times = rest.take(*_CLEAR_TIMES)
    runs = [m[0] for m in rest.take(r"(?<!\$)\d(?:[ ,.()-]{0,2}\d){4,}|\d{3,4}")]
    times += rest.take(*_BARE_TIMES)
    rest.text = re.sub(_NOT_A_COUNT, "_", rest.text, flags=re.I)
    counts = [int(m[0]) for m in rest.take(r"\d\d?")]
    for key, fact in facts.items():
        match fact.kind:
            case "date":
                found[key] = _date(dates, rest.text, date.fromisoformat(fact.value), today)
            case "time":
                found[key] = _any([fact.value in _readings(m) for m in times])
            case "digits":
                found[key] = _any([re.sub(r"\D", "", fact.value) in _joins(run) for run in runs])
            case "count":
                found[key] = _any([count == fact.value for count in counts])
            case "choice":
                named = [name for name, words in fact.options.items() if has(words, text)]
                found[key] = _any([name == fact.value for name in named])
            case "flag" if has(fact.asked, text):
                before = rf"(?:no|not|without|\w+n't)(?: \w+){{0,3}} (?:{fact.asked})"
                after = rf"(?:{fact.asked})(?: \w+)?:? (?:is )?(?:no|not|false|none)"
                found[key] = has(f"{before}|{after}", text) != fact.value
    return {key: right for key, right in found.items() if right is not None}


class _Rest:
    """A text with its numbers in digits, less what has been taken from it."""

    def __init__(self, text: str) -> None:
        text = re.sub(r"\b(?:12 )?(?:noon|midday)\b", "12 pm", text, flags=re.I)
        text = re.sub(
            rf"\b(?:{_NUMBER})\b",
            lambda m: _NUMBERS[m[0].lower().replace("-", " ")],
            text,
            flags=re.I,
        )
        self.text = re.sub(r"(?<=\d)(,? )oh\b", r"\g<1>0", text)

    def take(self, *patterns: str) -> list[re.Match[str]]:
        found = []
        for pattern in patterns:
            whole = re.compile(rf"\b(?:{pattern})\b", re.I)
            found += whole.finditer(self.text)
            self.text = whole.sub("_", self.text)
        return found


def _any(verdicts: list[bool]) -> bool | None:
    """One right value is enough, since "five instead of four" names the old one too."""
    return any(verdicts) if verdicts else None


def _date(dates: list[re.Match[str]], text: str, mine: date, today: date) -> bool | None:
    def is_mine(parts: dict[str, str]) -> bool:
        month = parts.get("month") or str(mine.month)
        number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower())
        year = int((parts.get("year") or str(mine.year)).replace(" ", ""))
        return (year, number, int(parts["day"])) == (mine.year, mine.month, mine.day)

    text = text.lower()
    by_number = _any([is_mine(m.groupdict()) for m in dates])
    by_name = _any([day == f"{mine:%A}".lower() for day in re.findall(_WEEKDAY.lower(), text)])
    if stated := [each for each in (by_number, by_name) if each is not None]:
        return all(stated)
    nearby = re.findall("|".join(_DAYS_AHEAD), text)
    return _any([_DAYS_AHEAD[word] == (mine - today).days for word in nearby])


def _readings(match: re.Match[str]) -> Iterator[str]:
    """A time as HH:MM: both ways, if it does not say which half of the day is meant."""
    parts = {name: text.lower() for name, text in match.groupdict().items() if text}
    hour, minutes = int(parts["hour"]), int(parts.get("minute", "0").replace(" ", ""))
    if by := parts.get("by"):
        minutes = int({"half": 30, "quarter": 15}.get(by, by)) * (-1 if parts["way"] == "to" else 1)
    if half := parts.get("half"):
        hours = [hour % 12 + (0 if half in ("am", "in the morning") else 12)]
    elif hour > 12 or parts["hour"].startswith("0"):
        hours = [hour]
    else:
        hours = [hour % 12, hour % 12 + 12]
    for each in hours:
        yield "{:02}:{:02}".format(*divmod(each * 60 + minutes, 60))


def _joins(run: str) -> set[str]:
    """A comma may group a number's digits, or part it from its neighbour."""
    groups = [re.sub(r"\D", "", group) for group in run.split(",")]
    ends = range(len(groups) + 1)
    return {"".join(groups[first:last]) for first in ends for last in ends}


def _words(text: str, fact: Fact, others: list[str]) -> bool | None:
    """A name or a place is wrong if another stands where it belongs, or if it is nearly there."""
    mine = fact.value.lower()
    cued = [text[m.end() :] for m in re.finditer(rf"\b(?:{fact.cue}|{fact.label}):? ", text, re.I)]
    if has(re.escape(mine), text):
        swapped = any(each.startswith(tuple(others)) for each in cued)
        return not swapped or any(each.lower().startswith(mine) for each in cued)
    if has(rf"(?:{fact.label}) (?!your)\w+", text):
        return False
    if any(re.match(rf"(?:\d+ )?(?!(?i:{_NOT_A_NAME}))[A-Z][a-z]", each) for each in cued):
        return False
    words, size = re.findall(r"\w+", text.lower()), len(mine.split())
    phrases = (" ".join(words[at : at + size]) for at in range(len(words)))
    return False if any(SequenceMatcher(None, mine, p).ratio() > 0.8 for p in phrases) else None
