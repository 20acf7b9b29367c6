"""The values that code finds in callers' sentences."""

from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.engine.language.values import (
    Kind,
    corrected_digits,
    mentions,
    part_of_day,
    stated_date,
)

TODAY = date(2027, 3, 9)  # A Tuesday.

# Each line is `text => mentions`. A slash parts readings, and "?" marks a doubtful mention.
TABLES = {
    Kind.DATE: """
        later today => 03-09
        tonight => 03-09
        the day after tomorrow => 03-11
        yesterday => 03-08
        in 3 days => 03-12
        in two weeks => 03-23
        a week from Friday => 03-19
        a week from today => 03-16
        Friday => 03-12
        this Tuesday => 03-09
        Tuesday => 03-16/03-09
        Tuesday next week => 03-16
        next week Tuesday => 03-16
        Saturday this week => 03-13
        next Friday => 03-19/03-12
        next Monday => 03-15
        last Monday => 03-08
        the ninth => 03-09
        the 8th => 04-08
        12th => 03-12?
        12th of this month => 03-12
        3rd of next month => 04-03
        March 3rd => 2028-03-03
        3 April => 04-03
        the twenty-first of March => 03-21
        Apr. 3 => 04-03
        June fifth nineteen eighty four => 1984-06-05
        9 March 2027 => 03-09
        Friday, March 12th => 03-12
        Friday the 11th => 03-11/03-12
        2027-04-01 => 04-01
        3/4/2027 => 03-04/04-03
        25/4 => 04-25
        April 3rd to 5th => 04-03 04-05
        from the 13th to the 15th of April => 04-13 04-15
        the 30th to the 2nd of May => 04-30 05-02
        March 30th to April 2nd => 03-30 04-02
        table for 4 March 20 => 03-20
        Monday to Friday => 03-15 03-19
        March 13th to 15th 2028 => 2028-03-13 2028-03-15
        move it from the 20th to the 15th of April => 04-20 04-15
        is the 15th free => 03-15
        I'll take the second =>
        Friday week => 03-19
        open 24/7 on the 15th floor =>
        February 29 => 2028-02-29
        31 February =>
        May I have the 2nd option =>
        first class to 5th Avenue =>
    """,
    Kind.TIME: """
        7 pm => 19:00
        7:30pm => 19:30
        7.30 p.m. => 19:30
        730 pm => 19:30
        19:30 => 19:30
        07:30 => 07:30
        noon or midnight => 12:00 00:00
        half past 11 in the morning => 11:30
        quarter to 5 in the evening => 16:45
        quarter to 1 pm => 12:45
        ten past six => 18:10/06:10
        half seven => 19:30/07:30
        seven oh five => 19:05/07:05
        nine fifteen => 09:15/21:15
        six o"clock => 18:00/06:00
        evening 6:30 => 18:30
        in the morning at 9 => 09:00
        9 at night => 21:00
        12 in the afternoon => 12:00
        12:15 => 12:15
        nineteen hundred hours => 19:00
        dinner at 8 => 20:00
        wake me at 6 => 06:00
        good morning, a table at 7 => 19:00/07:00
        between 5 and 7 pm => 17:00 19:00
        9 to 5 pm => 09:00 17:00
        for 7 => 19:00/07:00?
        sevenish => 19:00/07:00
        8 tomorrow morning => 08:00
        at 7 4 people => 19:00/07:00
        no one sent 250 or 1.5k =>
        at 7 Mill Lane =>
        at 12 dollars =>
        for 7 people =>
        call me at four one five, five five five, zero one four two =>
    """,
    Kind.DURATION: """
        an hour and a half => 1:30:00
        half an hour => 0:30:00
        two and a half hours => 2:30:00
        1 hour 20 minutes => 1:20:00
        an hour and 15 => 1:15:00
        90 secs => 0:01:30
        a quarter of an hour => 0:15:00
        a ten-minute timer => 0:10:00
        three nights => 3d
        a week => 7d
        a fortnight => 14d
        a couple of days => 2d
        in 3 days => 3d
        90 dollars a night =>
    """,
    Kind.NUMBER: """
        $1,250.50 => 1250.50
        270 bucks => 270
        one hundred and twenty => 120
        twelve hundred => 1200
        one thousand two hundred fifty => 1250
        two grand => 2000
        a dozen => 12
        a couple => 2
        minus five => -5
        twenty point five => 20.5
        twelve dollars and fifty cents => 12.5
        a 2-bedroom for 3 nights => 2 3
        we are 4 tonight => 4
        the 7 o'clock one => 1?
        58213 => 58213
        the first one => 1?
        2 at 7:30 => 2
        for 4, 415 555 0176 => 4
        2 pm on March 3rd =>
        around seven =>
        seven thirty =>
    """,
    Kind.DIGITS: """
        415-555-0176 => 4155550176
        (415) 555 0176 => 4155550176
        +44 7700 900418 => +447700900418
        07700 900418 => 07700900418
        four one five, five five five, zero one four two => 4155550142
        oh seven seven double oh => 07700
        4, 1, 5, 5, 5, 5 => 415555
        415. 555. 0142 => 4155550142
        ab1234 or X7K-92P => AB1234 X7K92P
        58213 => 58213
        for 4, 415 555 0176 => 4155550176
        415 555 0176, 4 people => 4155550176
        2 at 7:30 =>
        $1,250.50 =>
    """,
    Kind.EMAIL: """
        It's Sam.Lee@example.com. => sam.lee@example.com
        it is sam dot lee at example dot com => sam.lee@example.com
        it's john smith at gmail.com => johnsmith@gmail.com/smith@gmail.com
        I found you at example.com =>
    """,
}
CASES = [
    (kind, *map(str.strip, line.split("=>")))
    for kind, table in TABLES.items()
    for line in table.strip().splitlines()
]


def shown(kind: Kind, reading: object) -> str:
    text = str(reading).replace(" days, 0:00:00", "d")
    return text[:5] if kind is Kind.TIME else text.removeprefix("2027-")


@pytest.mark.parametrize(("kind", "text", "expected"), CASES)
def test_readings(kind: Kind, text: str, expected: str) -> None:
    found = [
        "/".join(shown(kind, reading) for reading in m.readings) + "?" * m.doubtful
        for m in mentions(text, TODAY)
        if m.kind is kind
    ]
    assert " ".join(found) == expected


def test_spans_cover_the_value_and_not_its_noun() -> None:
    text = "İ owe $40 for 2 seats on Friday, March 12th at 7 pm"
    spans = [text[m.start : m.end] for m in mentions(text, TODAY)]
    assert spans == ["$40", "2", "Friday, March 12th", "7 pm"]


def test_a_bare_day_takes_the_month_under_discussion() -> None:
    assert mentions("the 12th", TODAY, date(2027, 6, 1))[0].readings == (date(2027, 6, 12),)
    assert mentions("the 2nd", TODAY, TODAY)[0].readings == (date(2027, 4, 2),)


@pytest.mark.parametrize(
    ("instructions", "expected"),
    [
        ("Today is Tuesday, 2027-03-09", TODAY),
        ("Founded on 1 May 1990. The current date is March 9th, 2027.", TODAY),
        ("Be brief\nToday's date: 9 March 2027", TODAY),
        ("It is Tuesday 9 March 2027", TODAY),
        ("It is 3:15 pm on Tuesday, March 9, 2027.", TODAY),
        ("The offer ends on 9 March 2027.", None),
        ("Today is Tuesday.", None),
    ],
)
def test_stated_date(instructions: str, expected: date | None) -> None:
    assert stated_date(instructions) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("in the evening", "pm"),
        ("p.m.", "pm"),
        ("AM", "am"),
        ("I am", None),
        ("good morning", None),
    ],
)
def test_part_of_day(text: str, expected: str | None) -> None:
    assert part_of_day(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No, the last digit is 8", "4155550178"),
        ("it ends in 88, not 76", "4155550188"),
        ("the last four are 0188", "4155550188"),
        ("it starts with three oh three", "3035550176"),
        ("the first digit is a five", "5155550176"),
        ("the last digit is not 6, it's 9", "4155550179"),
        ("the last four are 88", None),
        ("it doesn't end in 76", None),
        ("a table for 8", None),
    ],
)
def test_corrected_digits(text: str, expected: str | None) -> None:
    assert corrected_digits("4155550176", text) == expected


WORDS = sorted({word for _, text, _ in CASES for word in text.split()} | {"9" * 400, "٣", "²"})


@settings(deadline=None)
@given(st.text() | st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join), st.dates())
def test_no_text_raises_and_spans_lie_within_it(text: str, today: date) -> None:
    for mention in mentions(text, today):
        assert 0 <= mention.start < mention.end <= len(text)
        assert mention.readings
    stated_date(text)
    part_of_day(text)
    corrected_digits("0176", text)
