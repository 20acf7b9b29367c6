"""Tells digits that name something, such as a phone or an order, from those that count something.

Reading digit by digit never changes a number, so in doubt that is what a long one gets.
"""

import re
from collections.abc import Callable

from antiphon.engine.tts.text.locales import Locale
from antiphon.engine.tts.text.tokens import Line

_GROUPS = re.compile(r"[+#]?\d++(?:(?:\)-?|[-–./(])\d++)*+")
_MIXED = re.compile(r"#?[A-Za-z\d]++(?:-[A-Za-z\d]++)*+")
_CAPITALS_AND_DIGITS = re.compile(r"(?=[A-Z]*\d)[A-Z\d]{2,}")
_MASK = re.compile(r"(?:[*•xX]{3,}+[- ]?)++(\d*+)")
_DATE = re.compile(r"\d\d?([-/.])\d\d?\1(?:\d\d|(?:19|20)\d\d)|(?:19|20)\d\d([-/.])\d\d?\2\d\d?")
_YEARS = re.compile(r"(?:1[1-9]|20)\d\d[-–](?:1[1-9]|20)?\d\d")
_REACH = 5

Counts = Callable[[str], bool]
"""Whether a word, standing after digits, shows them to be an amount."""


def read_code(line: Line, at: int, locale: Locale, counts: Counts) -> str | None:
    """The reading of a word that is a code or a group of one. None for any other word."""
    token = line[at]
    text = token.text
    masked = _MASK.fullmatch(token.written.strip("().,;:!?"))
    if masked and (masked[1] or line[at + 1].text[:1] in "0123456789xX•"):
        # The mask's last group is the one that speaks.
        if masked[1] or line[at + 1].text.isdecimal():
            return f"{locale.words['ending_in']} {locale.digits(masked[1])}".strip()
        return None if text and not line[at + 1].text else ""
    if not any(map(str.isdecimal, text)):
        return None
    announced = _announced(line, at, locale)
    if _GROUPS.fullmatch(text):
        if not (_in_a_row(line, at, locale, counts) or _is_code(line, at, announced, counts)):
            return None
        plus = f"{locale.signs['+']} " if text.startswith("+") else ""
        goes_on = "," if _GROUPS.fullmatch(line.after(at)) else ""
        return plus + ", ".join(map(locale.digits, re.findall(r"\d+", text))) + goes_on
    # An IBAN opens with a country's letters.
    opens_a_row = _CAPITALS_AND_DIGITS.fullmatch(text) and re.fullmatch(r"\d{4}", line.after(at))
    if _MIXED.fullmatch(text) and _is_mixed_code(text.lstrip("#"), announced or bool(opens_a_row)):
        goes_on = "," if _GROUPS.fullmatch(line.after(at)) else ""
        return (
            ", ".join(spell_out(group, locale) for group in text.lstrip("#").split("-")) + goes_on
        )
    return None


def spell_out(text: str, locale: Locale) -> str:
    """Each character by its name."""

    def name(character: str) -> str:
        if character.isdecimal():
            return locale.digits(character)
        if character.isalpha():
            return locale.letter(character)
        return "," if character.isspace() else locale.in_addresses.get(character, character)

    return " ".join(map(name, text)).replace(" ,", ",")


def _announced(line: Line, at: int, locale: Locale) -> bool:
    for earlier in range(at - 1, at - 1 - _REACH, -1):
        token = line[earlier]
        if token.lower in locale.announce_a_code or _MASK.fullmatch(token.written):
            # "Ext." announces, but "Thanks for your order." does not.
            return token.marks in ("", ":", ",") or (token.marks == "." and len(token.text) <= 3)
        if token.text and token.lower not in locale.lead_to_a_code:
            break
    return False


def _in_a_row(line: Line, at: int, locale: Locale, counts: Counts) -> bool:
    """Whether these digits are one of several groups with spaces between them."""
    first = last = at
    while at - first < 2 * _REACH and _GROUPS.fullmatch(line.before(first)):
        first -= 1
    while last - at < 2 * _REACH and _GROUPS.fullmatch(line.after(last)):
        last += 1
    groups = [line[each].text for each in range(first, last + 1)]
    opening = line.before(first)
    if _CAPITALS_AND_DIGITS.fullmatch(opening) and len(line[at].text) >= 3 and len(groups) > 1:
        return True
    if len(groups) == 1 or any(
        re.fullmatch(r"\d+[./]\d+", g) or _DATE.fullmatch(g) for g in groups
    ):
        return False
    if _announced(line, first, locale) or groups[0].startswith(("+", "0")):
        return True
    if counts(line.after(last)):
        return False
    shape = " ".join(groups)
    thousands = re.fullmatch(r"\d\d?( \d{3})+|\d{3}( \d{3})* 000", shape)
    telephone = re.fullmatch(r"\d{3} (?:\d{3}[-.])?\d{4}|\d\d \d{4,5}-\d{4}", shape)
    return bool(telephone) or (len(groups) > 2 and len(shape) > 8 and not thousands)


def _is_code(line: Line, at: int, announced: bool, counts: Counts) -> bool:
    text = line[at].text
    groups = re.findall(r"\d+", text)
    counted = counts(line.after(at))
    if len(groups) == 1:
        digits = groups[0]
        if counted or (digits.endswith("00") and line.after(at) and not text.startswith("+")):
            return announced and len(digits) > 3 and not counted
        if text.startswith("+"):
            return len(digits) > 6
        return (announced and len(digits) > 2) or (len(digits) > 4 and not digits.endswith("00"))
    if _DATE.fullmatch(text) and not (announced and len(groups[2]) == len(groups[0]) == 2):
        return False
    if "(" in text or ")" in text:
        return len(text) > 8
    if "." in text and "-" not in text:
        return len(groups) > 2 and (len(groups[-1]) == 4 or groups[0].startswith("0"))
    if "." in text or "/" in text:
        return len(groups) > 2 and len(text) > 11
    if len(groups) > 2:
        return True
    low, high = groups
    if counted or (_YEARS.fullmatch(text) and not announced):
        return False
    round_range = low.endswith("0") and high.endswith("0") and int(low) < int(high)
    long = len(low + high) > 6 or (announced and len(low + high) > 4)
    return low.startswith("0") or (long and (announced or not round_range))


def _is_mixed_code(text: str, announced: bool) -> bool:
    """Such as X7K9 or AB-1234, but not COVID-19, 4B, 9am-5pm or 250ml."""
    runs = re.findall(r"\d+|[A-Za-z]+", text)
    letters = [run for run in runs if run.isalpha()]
    if not letters or any(
        run.lower() in ("am", "pm", "x", "to") for run in letters if runs[0] != run
    ):
        return len(runs) > 4 and text.isupper()
    if not text.isupper():
        return (announced and len(runs) > 2) or (len(runs) > 4 and max(map(len, letters)) < 3)
    if any(len(run) > 4 for run in letters):
        return False
    digits = sum(map(str.isdecimal, text))
    return announced or len(runs) > 2 or (digits > 2 and runs[0].isalpha())
