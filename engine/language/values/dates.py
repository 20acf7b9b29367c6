"""Finds calendar dates. One that cannot exist, such as 31 February, has no readings."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta

from antiphon.engine.language.values.mention import GAP, Kind, Mention, after, before, without
from antiphon.engine.language.values.numbers import (
    ONES,
    ORDINAL,
    PHRASE_END,
    SMALL,
    TWO_FIGURES,
    UNIT,
    value_of,
)

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_MONTH_KEYS = [name[:3] for name in _MONTHS.split()]
_WEEKDAY_KEYS = [name[:3] for name in _WEEKDAYS.split()]
_MONTH = (
    rf"(?:{_MONTHS.replace(' ', '|')}|(?:sept|{'|'.join(_MONTH_KEYS)})(?:\.(?= ?\d))?)(?![a-z])"
)
# "Sat", "sun" and "wed" are ordinary words, so they count only in front of a date.
_WEEKDAY = rf"(?:{_WEEKDAYS.replace(' ', '|')}|mon|tues?|weds|thur?s?|fri)\b"
_LEAD = rf"(?:(?:this |next )?(?P<weekday>{_WEEKDAY}|sat|sun|wed),? )?"
_NOT_A_COUNT = rf"(?![:/]\d|\.\d|[ -]?(?:[ap]\.?m|o'? ?clock|{UNIT})\b)"
_DAY = rf"(?:{ORDINAL}|(?:\d\d?\b|{SMALL}){_NOT_A_COUNT})"
_YEAR = (
    rf"(?:,? (?:of |in )?(?P<year>(?:19|20)\d\d\b|two thousand(?:(?: and)? {SMALL})?"
    rf"|(?:nineteen|twenty){GAP}(?:{TWO_FIGURES}|oh {ONES})|'\d\d\b){_NOT_A_COUNT}"
    r"|,? (?:of )?(?P<which_year>this|next|last) year)?"
)
_UNTIL = r"(?: ?- ?| (?:to|till|until|through|thru|and|or) )"
# "Move it from the 20th to the 15th" is no range, so its second date may be the earlier.
_MOVING = r"(?:move|change|reschedule|switch)\b.{0,40}"
_COUNT = rf"(?P<count>\d{{1,3}}|{SMALL}|a couple(?: of)?|a) (?P<unit>day|week|fortnight|month)s?"
_NEAR = (
    r"(?:the )?day (?:after tomorrow|before yesterday)|tomorrow|yesterday|last night"
    r"|(?:later )?today|tonight|tonite|this (?:morning|afternoon|evening)"
)
_WEEK = r"(?:this|next|last|the following) week|(?:the )?week after next"
# The fullest forms come first, because each takes its words away from those after it.
_CALENDAR = [
    rf"{_LEAD}(?P<year>\d{{4}})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?![\d-])(?:t(?=\d))?",
    rf"{_LEAD}(?<![/.-])(?!24/7(?!/)|1/2 an? )(?P<month>\d\d?)"
    r"(?P<slash>/|[.-](?=\d\d?[.-](?:19|20)\d\d\b))(?P<day>\d\d?)"
    rf"(?:(?P=slash)(?P<year>\d{{4}}|\d\d))?\b(?![/-]\d| (?:of|cups?|inch|{UNIT})\b)",
    rf"{_LEAD}(?:the )?(?<![:.])(?P<day>(?P<nth>{ORDINAL})|{_DAY})(?: day of | of |[ -]?)"
    # In "for 4 March 20" the month belongs with the day after it.
    rf"(?P<month>{_MONTH}(?(nth)|(?! (?:the )?{_DAY}(?! (?:of|in the|{SMALL}|oh|thousand)\b)))"
    rf"|(?:this|next|last|the) month){_YEAR}",
    rf"{_LEAD}(?P<month>{_MONTH}|(?:this|next) month),? ?(?:on )?(?:the )?(?P<day>{_DAY}){_YEAR}",
    rf"{_LEAD}(?P<the>the )?(?P<day>{ORDINAL}|(?<=the )\d\d?\b{_NOT_A_COUNT})",
]
_RELATIVE = [
    rf"(?:in )?{_COUNT} (?:from|after|on|(?=today|tomorrow)) ?(?:(?P<which>this|next) )?"
    rf"(?:(?P<weekday>{_WEEKDAY})|(?P<near>{_NEAR}|now))",
    rf"in {_COUNT}",
    rf"(?P<weekday>{_WEEKDAY}) (?P<unit>week|fortnight)(?! after)",
    rf"{_COUNT} (?P<ago>ago)",
    rf"(?P<week>{_WEEK}),? (?:on )?(?P<weekday>{_WEEKDAY})",
    rf"(?P<near>{_NEAR})(?:,? {_WEEKDAY})?",
    rf"(?:(?P<which>this coming|this past|this|coming|next|last) )?(?P<weekday>{_WEEKDAY})"
    rf"(?:,? (?:of )?(?P<week>{_WEEK}|after next))?",
]
_NOUN = "one|floor|street|st|avenue|ave|row|option|time|thing|birthday|anniversary|grade|century"
_Parts = dict[str, str]


def find_dates(text: str, today: date, month_of: date | None) -> list[Mention]:
    found: list[Mention] = []
    for pattern in _CALENDAR + _RELATIVE:
        new: list[Mention] = []
        for match in re.finditer(rf"\b{pattern}", text):
            parts = {name: words for name, words in match.groupdict().items() if words}
            if "day" in parts:
                new += _calendar_mentions(match, parts, today, month_of)
            elif not text[match.end() : match.end() + 1].isalpha():
                readings: list[date] = []
                with suppress(OverflowError):
                    readings = _relative(parts, today)
                    # The Friday of "Monday to Friday" is the one after that Monday.
                    opening = [m for m in found[-3:] + new[-1:] if _opens(m, match) and m.readings]
                    if opening and match[0] == parts.get("weekday"):
                        first = opening[0].readings[0]
                        readings = [first + timedelta((readings[0] - first).days % 7 or 7)]
                new.append(Mention(Kind.DATE, *match.span(), tuple(readings)))
        # The 5th of "the 3rd to the 5th" came with the 3rd, and must not be found twice.
        for mention in new:
            if not found or mention.start >= found[-1].end or mention.end <= found[-1].start:
                found.append(mention)
        text = without(text, new)
    return found


def _opens(first: Mention, second: re.Match[str]) -> bool:
    text = second.string
    linked = re.compile(_UNTIL).fullmatch(text, first.end, second.start())
    return bool(
        linked and linked[0] not in (" or ", " and ") and not before(_MOVING, text, first.start)
    )


def _calendar_mentions(
    match: re.Match[str], parts: _Parts, today: date, month_of: date | None
) -> Iterator[Mention]:
    text, (start, end) = match.string, match.span()
    doubtful = False
    if "month" not in parts:
        # Low ordinals mostly pick from a list: "the 2nd doctor", "first class".
        low = value_of(parts["day"]) <= 3
        dated = "weekday" in parts or before("on", text, start)
        open_ended = ("the" in parts and not low) or (dated and parts["day"][0].isdigit())
        if after(_NOUN, text, end) or not (open_ended or after(PHRASE_END, text, end)):
            return
        picked = low and before("take|like|prefer|want|with", text, start)
        doubtful = bool(picked) or not (dated or "the" in parts)
        if doubtful and parts["day"] in ("first", "second") and text.strip(" .") != match[0]:
            return  # "First, I need...", "wait a second".
    elif match[0] == f"{parts['day']} may" and after("i|we|be|not", text, end):
        return  # "For 2 may I...".
    days = _calendar(parts, today, month_of)
    named = days and "month" in parts and not parts["month"].isdigit()
    # The other end of a range borrows this end's month, or the one next to it.
    other = rf"(?:(?:{_WEEKDAY}),? )?(?:the )?(?P<day>{_DAY})"
    last = after(rf"{_UNTIL}(?P<all>{other}){_YEAR}", text, end)
    if last and last["year"]:
        days = _calendar({"year": last["year"], **parts}, today, month_of)
    moved = before(_MOVING, text, start)
    day_first = named and match.start("day") < match.start("month")
    if day_first and (first := before(rf"(?P<all>{other}){_UNTIL}", text, start)):
        day = int(value_of(first["day"]))
        dates = [d for back in (0, -1) for d in _on(days[0], back, day) if d < days[0]]
        if not before(rf"{_MONTH} ", text, first.start()):
            dates = _on(days[0], 0, day) if moved else dates[:1]
            yield Mention(Kind.DATE, *first.span("all"), tuple(dates))
    yield Mention(Kind.DATE, start, end, tuple(_with_weekday(days, parts, today)), doubtful)
    if days and last and after(PHRASE_END, text, last.end()) and (named or "slash" not in parts):
        day = int(value_of(last["day"]))
        dates = [d for on in (0, 1) for d in _on(days[0], on, day) if d > days[0]]
        if moved:
            dates = [d for d in _on(days[0], 0, day) if d >= today] or dates
        if re.fullmatch(ORDINAL, last["day"]) or (named and " and " not in last[0]):
            yield Mention(Kind.DATE, last.start("all"), last.end(), tuple(dates[:1]))


def _on(base: date, months_on: int, day: int) -> list[date]:
    """That day of a month counted from the base's month, if the month has such a day."""
    year, month = divmod(base.year * 12 + base.month - 1 + months_on, 12)
    return _valid(year, month + 1, day)


def _valid(year: int, month: int, day: int) -> list[date]:
    try:
        return [date(year, month, day)]
    except ValueError:
        return []


def _calendar(parts: _Parts, today: date, month_of: date | None) -> list[date]:
    day, month = int(value_of(parts["day"])), parts.get("month", "the month")
    shifts = {"this": 0, "next": 1, "last": -1}
    if month == "the month":
        dates = _on(month_of, 0, day) if month_of else []
        dates += [d for months_on in range(3) for d in _on(today, months_on, day)]
        return [d for d in dates if d >= today][:1]
    if month.endswith("month"):
        return _on(today, shifts[month[:4]], day)
    number = int(month) if month.isdigit() else _MONTH_KEYS.index(month[:3]) + 1
    year = _year(parts["year"], today) if "year" in parts else None
    if "which_year" in parts:
        year = today.year + shifts[parts["which_year"]]
    dates = []
    for m, d in [(number, day), (day, number)] if "slash" in parts else [(number, day)]:
        # 29 February can be eight years away.
        coming = [x for on in range(9) for x in _valid(today.year + on, m, d) if x >= today]
        dates += coming[:1] if year is None else _valid(year, m, d)
    return list(dict.fromkeys(dates))


def _year(words: str, today: date) -> int:
    if words.startswith(("nineteen", "twenty")):
        century, rest = re.split(GAP, words, maxsplit=1)
        return int(100 * value_of(century) + value_of(rest))
    year = int(value_of(words))
    if year >= 100:
        return year
    return 2000 + year if 2000 + year <= today.year + 10 else 1900 + year


def _with_weekday(dates: list[date], parts: _Parts, today: date) -> list[date]:
    """When the weekday and the date disagree, either may be the slip of the tongue."""
    if not dates or "weekday" not in parts:
        return dates
    weekday = _WEEKDAY_KEYS.index(parts["weekday"][:3])
    if agreeing := [d for d in dates if d.weekday() == weekday]:
        return agreeing
    with suppress(OverflowError):
        nearest = dates[0] + timedelta((weekday - dates[0].weekday() + 3) % 7 - 3)
        return [*dates, nearest + timedelta(7 if nearest < today <= dates[0] else 0)]
    return dates


def _relative(parts: _Parts, today: date) -> list[date]:
    near = parts.get("near", "")
    way = 1 if "tomorrow" in near else -1 if "yesterday" in near or "last" in near else 0
    offsets = [way * (2 if "day " in near else 1)]
    if "weekday" in parts:
        offsets = _weekday_offsets(parts, today)
    if "unit" in parts:
        words = parts.get("count", "a")
        count = 1 if words == "a" else int(value_of(words))
        count *= -1 if "ago" in parts else 1
        if parts["unit"] == "month":
            base = today + timedelta(offsets[0])
            return [d for back in range(4) for d in _on(base, count, base.day - back)][:1]
        length = {"day": 1, "week": 7, "fortnight": 14}[parts["unit"]]
        offsets = [offset + count * length for offset in sorted(offsets)]
    return [today + timedelta(offset) for offset in offsets]


def _weekday_offsets(parts: _Parts, today: date) -> list[int]:
    """Days from today, where weeks run from Monday to Sunday."""
    this_week = _WEEKDAY_KEYS.index(parts["weekday"][:3]) - today.weekday()
    which = parts.get("which", "")
    if week := parts.get("week"):
        return [this_week + (14 if "after" in week else {"this": 0, "last": -7}.get(week[:4], 7))]
    if which == "next":
        return [this_week + 7, this_week] if this_week > 0 else [this_week + 7]
    if which in ("last", "this past"):
        return [this_week % 7 - 7]
    if this_week == 0:
        return [0] if which == "this" else [7] if which else [7, 0]
    return [this_week % 7]
