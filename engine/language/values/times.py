"""Finds times of day, and works out from the words around them whether they are am or pm."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import time
from itertools import pairwise
from typing import Literal

from antiphon.engine.language.values.mention import GAP, Kind, Mention, after, before, plain
from antiphon.engine.language.values.numbers import (
    DIGIT,
    ONES,
    PHRASE_END,
    SMALL,
    TWO_FIGURES,
    UNIT,
    value_of,
)

_CLOCK = re.compile(
    r"(?<![\w$£€+#])(?<!\d[.,:])"
    rf"(?:(?:(?:a )?(?P<offset>quarter|half|{SMALL}|\d\d?)(?P<minutes> min(?:ute)?s)?{GAP}"
    rf"(?P<way>past|after|to|till?|before|(?<=quarter )of){GAP})|(?P<british>half ))?"
    r"(?:(?:(?:12|twelve) (?:o'clock )?)?(?P<named>noon|mid-?day|midnight)"
    rf"|(?:(?P<zero>oh |zero )?(?P<hour>\d\d?|{SMALL})(?:(?P<mark>[:. ]?)(?P<minute>\d\d)(?::00)?"
    rf"|{GAP}(?P<spoken>(?:oh|o|zero){GAP}{ONES}|{TWO_FIGURES}))?)"
    r"(?P<military>(?: hundred)? (?:hours|hrs)| hundred)?(?P<oclock> ?o ?'? ?clock|-?ish)?"
    r"(?: ?(?P<half>[ap])(?:\.m\.|\.? ?m))?)(?!\w)"
    r"(?P<part> (?:in the (?:morning|afternoon|evening)|at night)\b)?"
)
_CUE = re.compile(
    r"\b(?<!good )(?<!last )(morning|breakfast|wake|afternoon|evening|dinner|supper|lunch|tonight"
    r"|(?<!\d )(?<!a )(?<!per )(?<!one )night(?!s))(?:s|time)?\b"
)
_MORNING = ("morning", "breakfast", "wake")
_STREET = (
    r"(?:(?!(?:on|in|at|to|the|for|from|near|by|with) )[a-z']{2,15} ){1,2}"
    r"(?:street|st|road|rd|lane|avenue|ave|drive|boulevard|blvd|court|close|terrace|square|way)"
)
_LABEL = r"(?:number|code|pin|room|order|extension|account|flight|ends? (?:in|with))(?: is|'s)?"
_FIGURE = rf"\d{{1,20}}|{DIGIT}|{TWO_FIGURES}|double|triple"
_RANGE = re.compile(r" ?- ?| (?:to|till?|until|through|and|or) ")


@dataclass
class _Clock:
    start: int
    end: int
    minutes: list[int]  # After midnight, one for each reading.
    sure: bool  # False for a bare number.


def part_of_day(text: str) -> Literal["am", "pm"] | None:
    """Reads an answer to "morning or evening?"."""
    text = re.sub(
        r"\b(?:not (?:in the |at |the )?[a-z.]{2,9}|(?:i|who|where) am|am i)\b", "", plain(text)
    )
    halves = {f"{letter}m" for letter in re.findall(r"(?<![a-z'])([ap])\.? ?m\b", text)}
    halves = halves or {"am" if cue in _MORNING else "pm" for cue in _CUE.findall(text)}
    return "am" if halves == {"am"} else "pm" if halves == {"pm"} else None


def find_times(text: str, whole: str) -> Iterator[Mention]:
    """`whole` still has the dates, because "tonight" says something about the time too."""
    clocks = list(_clocks(text, whole))
    for first, second in pairwise(clocks):
        link = _RANGE.fullmatch(text, first.end, second.start)
        if link and (link[0] != " and " or before("between", text, first.start)):
            _join(first, second, link[0], text)
    for clock in clocks:
        readings = tuple(time(*divmod(minutes % 1440, 60)) for minutes in clock.minutes)
        yield Mention(Kind.TIME, clock.start, clock.end, readings, not clock.sure)


def _join(first: _Clock, second: _Clock, link: str, text: str) -> None:
    """Lets the ends of a range settle each other, as in "9 to 5 pm"."""
    first.sure = second.sure = first.sure or second.sure
    ordered = link != " or " and not before(
        r"(?:move|change|switch|push)\b.{0,40}", text, first.start
    )

    def gap(start: int, end: int) -> int:
        return (end - start) % 1440 if ordered else abs(end - start)

    if len(second.minutes) == 1:
        first.minutes = [min(first.minutes, key=lambda start: gap(start, second.minutes[0]))]
    elif len(first.minutes) == 1:
        second.minutes = [min(second.minutes, key=lambda end: gap(first.minutes[0], end))]


def _clocks(text: str, whole: str) -> Iterator[_Clock]:
    at = 0
    while match := _CLOCK.search(text, at):
        if match["offset"] and not _is_offset(match):
            # "9 to 5" is two times, so read the first one alone and go on from there.
            at = match.end("offset")
            match = _CLOCK.match(text, match.start("offset"), at)
        else:
            at = match.end()
        if match and (clock := _read(match, whole)):
            yield clock


def _is_offset(match: re.Match[str]) -> bool:
    """Whether "ten to five" means 4:50."""
    offset, text, start = match["offset"], match.string, match.start()
    if match["minute"] or match["spoken"] or value_of(offset) >= 60:
        return False
    if offset in ("quarter", "half") or match["minutes"] or match["way"] == "past":
        return True
    if value_of(offset) not in (5, 10, 20, 25) or before("from|between|for|of", text, start):
        return False
    return offset.isalpha() or value_of(offset) > 12 or bool(before("at", text, start))


def _read(match: re.Match[str], whole: str) -> _Clock | None:
    start, end = match.span()
    shift = 30 if match["british"] else 0
    if offset := match["offset"]:
        shift = {"quarter": 15, "half": 30}.get(offset) or int(value_of(offset))
        shift *= 1 if match["way"] in ("past", "after") else -1
    if match["named"]:
        return _Clock(start, end, [(0 if match["named"] == "midnight" else 720) + shift], True)
    hour, minute = (
        int(value_of(match["hour"])),
        int(value_of(match["minute"] or match["spoken"] or "")),
    )
    sure = _sureness(match, hour, whole)
    if sure is None or hour > 24 or minute > 59:
        return None
    if match["half"] and hour <= 12:
        hours = [hour % 12 + (12 if match["half"] == "p" else 0)]
    elif hour > 12 or match["zero"] or match["military"] or match["hour"][0] == "0":
        hours = [hour]
    else:
        hours = _hours(hour, match["part"], _nearest_cue(whole, start, end))
    return _Clock(start, end, [60 * h + minute + shift for h in hours], sure)


def _sureness(match: re.Match[str], hour: int, whole: str) -> bool | None:
    """True for a time, False for a number that could be one, and None for no time at all."""
    text, (start, end) = match.string, match.span()
    if match["half"] or match["oclock"] or match["part"] or match["mark"] == ":":
        return True
    led = bool(before("at|around|before|after|until|till?|@", text, start))
    if military := match["military"]:
        if military == " hundred":
            return True if led and hour > 12 and not after(UNIT, text, end) else None
        four_figures = match["mark"] == "" and len(match["hour"]) == 2
        return True if "hundred" in military or four_figures else None
    if (
        after(rf"{UNIT}|{_STREET}|point|dozen|of|and a half|[.,]\d\w{{0,9}}", text, end)
        or before(rf"{_LABEL}|minus|point|hundred(?: and)?|thousand(?: and)?", text, start)
        # Part of a longer run of figures, such as a phone number.
        or after(rf"(?:{DIGIT}|\d{{3,20}}|(?<= )(?:{_FIGURE}))(?! (?:{UNIT}))", text, end)
        or (after(rf"[,.] (?:{_FIGURE})[,.]? (?:{_FIGURE})", text, end) and match["spoken"])
        or before(rf"{_FIGURE}|\d{{3,20}}[-)]|(?:{_FIGURE})[,.]? (?:{_FIGURE})[,.]", text, start)
    ):
        return None
    if match["offset"] or match["british"] or match["spoken"] or match["mark"] == " ":
        return True if hour <= 12 or led else None
    if hour > 12 and not match["minute"]:
        return False if led else None
    if led or (
        match["hour"] != "one" and before(rf"{_CUE.pattern}(?<!dinner)(?<!lunch)", text, start)
    ):
        return True
    dated = after("tonight|(?:this|tomorrow) (?:morning|afternoon|evening|night)", whole, end)
    if dated and not before("for|of|are|be|we're", text, start):
        return True
    if match["mark"] == "" and len(match[0]) == 3 and match["minute"] not in ("15", "30", "45"):
        return None  # "250" is far likelier to be an amount.
    pronoun = match[0] == "one" and before(
        "(?:the|that|this|another|which|no)(?: [a-z]{4,12})?", text, start
    )
    ended = after(rf"{PHRASE_END}|(?<=-)\d[\d:]{{0,4}}(?:[ap]m)?", text, end)
    return False if ended and not pronoun and (hour or match["minute"]) else None


def _nearest_cue(whole: str, start: int, end: int) -> str | None:
    """The closest word of the same sentence that tells the part of the day."""
    cues = []
    for cue in _CUE.finditer(whole, max(0, start - 100), end + 100):
        between = whole[cue.end() : start] or whole[end : cue.start()]
        greeting = cue.start() == 0 and between.startswith(",") and len(between) > 8
        if not greeting and not re.search(r"[.?!] ", between):
            # "Wake me at 6 this evening": an outright part of the day beats a hint.
            cues.append((cue[1] in ("wake", "breakfast", "lunch", "dinner"), len(between), cue[1]))
    return min(cues)[2] if cues else None


def _hours(hour: int, part: str | None, cue: str | None) -> list[int]:
    cue = part.split()[-1] if part else cue
    am, pm = hour % 12, hour % 12 + 12
    if cue in ("night", "tonight"):
        return [am if am < 4 else pm]
    if hour == 12:
        return [am if part and cue != "afternoon" else pm]
    if cue == "lunch":
        return [am if hour >= 10 else pm]
    if cue:
        return [am if cue in _MORNING else pm]
    return [am, pm] if hour >= 8 else [pm, am]
