"""Finds the values in an English sentence, whether typed or written by a speech recognizer."""

from datetime import date

from antiphon.engine.language.values.dates import find_dates
from antiphon.engine.language.values.digits import corrected_digits, find_digits
from antiphon.engine.language.values.durations import find_durations
from antiphon.engine.language.values.emails import find_emails
from antiphon.engine.language.values.mention import Kind, Mention, before, plain, without
from antiphon.engine.language.values.numbers import find_numbers
from antiphon.engine.language.values.times import find_times, part_of_day

__all__ = ["Kind", "Mention", "corrected_digits", "mentions", "part_of_day", "stated_date"]

_TODAY_IS = (
    r"(?:(?:today(?:'s date)?|(?:current|present) (?:date|day|time)(?:(?: and |/)time)?"
    r"|the date(?: today)?|current_date|now)(?: is|,)?"
    r"|(?:^|(?<=[.!:,] ))(?:date|it is|it's)|(?:today|now) it is)"
    r"(?: currently| now| today)?[ :=*(']{0,4}(?:[\d:]{1,5} ?(?:[ap]m)?,? (?:on )?)?"
)


def mentions(text: str, today: date, month_of: date | None = None) -> list[Mention]:
    """Every value in order of start. Words that could be two kinds give overlapping mentions.

    A day without a month falls in the month of `month_of`, unless that would be in the past.
    """
    # The most distinctive kinds go first, and each hides its words from those that follow.
    whole = plain(text)
    emails = list(find_emails(whole))
    rest = without(whole, emails)
    dates = find_dates(rest, today, month_of)
    # "In 3 days" is both a date and a length of time.
    waits = [m for m in dates if rest.startswith("in ", m.start)]
    lengths = without(rest, set(dates) - set(waits))
    rest = without(rest, dates)
    times = list(find_times(rest, whole))
    sure_times = [m for m in times if not m.doubtful]
    durations = list(find_durations(without(lengths, sure_times)))
    rest = without(rest, sure_times)
    runs = list(find_digits(rest, text))
    rest = without(rest, (m for m, countable in runs if not countable))
    times = [m for m in times if not m.doubtful or rest[m.start] != "~"]
    found = [*emails, *dates, *durations, *find_numbers(rest), *times, *(m for m, _ in runs)]
    return sorted((m for m in found if m.readings), key=lambda m: m.start)


def stated_date(instructions: str) -> date | None:
    """The date that a prompt says it is today. It must have a year."""
    text = plain(instructions.replace("\n", ". "))
    # A date with a year is one that reads the same whatever day it is read on.
    early, late = (find_dates(text, date(year, 1, 1), None) for year in (2050, 2070))
    for mention in sorted(set(early) & set(late), key=lambda m: m.start):
        if mention.readings and before(_TODAY_IS, text, mention.start):
            today: date = mention.readings[0]
            return today
    return None
