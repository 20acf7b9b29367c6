"""Finds lengths of time. Months and years have no fixed length, so they stay plain numbers."""

import re
from collections.abc import Iterator
from datetime import timedelta

from antiphon.engine.language.values.mention import Kind, Mention, before
from antiphon.engine.language.values.numbers import NUMBER, TWO_FIGURES, value_of

_DAY = 86400
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": _DAY, "n": _DAY, "w": 7 * _DAY, "f": 14 * _DAY}
_PART = re.compile(
    r"(?<![\w.])(?:(?P<half>(?:a )?half(?:[ -]an?)?)|(?P<quarters>(?:a |one |three )?quarters?"
    rf"(?: of an?)?)|(?P<number>{NUMBER})(?: of| more| extra| full| whole)?|an?(?= )|another)[ -]?"
    r"(?P<unit>sec(?:ond)?|min(?:ute)?|hour|hr|(?<=\d)h|day|night|week|fortnight)s?\b"
    r"(?: and a (?P<more>half|quarter)\b)?"
    # "An hour fifteen" leaves out the word "minutes".
    rf"(?:(?:(?<=hour)|(?<=hours))(?: and)? (?P<minutes>[1-5]\d|{TWO_FIGURES})(?=$|[.?!]| please))?"
)
# "Ninety dollars a night" and "twice a day" are rates.
_RATE = r"dollars?|bucks|pounds?|quid|euros?|once|twice|times|miles|much|[$£€][\d,.]{1,9}"
_WAITING = "wait|hold on|hang on|just|give me|give us|bear with me"


def find_durations(text: str) -> Iterator[Mention]:
    last: Mention | None = None
    last_unit = 0
    for match in _PART.finditer(text):
        start, end = match.span()
        unit = _SECONDS[match["unit"][0]]
        count = float(value_of(match["number"])) if match["number"] else 1.0
        if match["half"] or match["quarters"]:
            count = 0.5 if match["half"] else 0.75 if "three" in match["quarters"] else 0.25
        count += {"half": 0.5, "quarter": 0.25}.get(match["more"], 0)
        article = count == 1 and not match["number"]
        if count * unit > 1e10 or (article and before(_RATE, text, start)):
            continue
        length = timedelta(seconds=count * unit, minutes=int(value_of(match["minutes"] or "")))
        # Only ever smaller units add up: "1 hour 20 minutes", but not "3 days, 2 nights".
        if last and unit < last_unit and text[last.end : start] in (" ", ", ", " and "):
            last = Mention(Kind.DURATION, last.start, end, (last.readings[0] + length,))
        else:
            if last:
                yield last
            idiom = count == 1 and (unit == 1 or (unit == 60 and before(_WAITING, text, start)))
            last = Mention(Kind.DURATION, start, end, (length,), bool(idiom))
        last_unit = unit
    if last:
        yield last
