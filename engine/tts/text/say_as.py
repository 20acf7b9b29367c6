"""SSML's `<say-as>`: the writer says how a piece of text is to be read."""

import re

from antiphon.engine.tts.text import english
from antiphon.engine.tts.text.codes import spell_out
from antiphon.engine.tts.text.locales import Locale

_SPELLED = ("characters", "spell-out", "verbatim", "letters")
_DIGITS = ("digits", "telephone", "number_digit")


def say_as(text: str, kind: str, order: str, locale: Locale | None) -> str:
    """Text of another kind, or that does not fit its kind, comes back to be read as usual."""
    if locale is None:
        return " ".join(text) if kind in _SPELLED + _DIGITS else text
    if kind in _SPELLED:
        return spell_out(text, locale)
    if kind in _DIGITS:
        return ", ".join(spell_out(group, locale) for group in re.findall(r"[+*#\w]+", text))
    if kind in ("cardinal", "number", "ordinal") and re.fullmatch(r"\d{1,15}", text):
        return locale.spell(int(text), "ordinal" if kind == "ordinal" and int(text) else "cardinal")
    parts = re.findall(r"\d+", text)
    if kind == "date" and len(parts) == len(order) and max(map(len, parts), default=9) <= 4:
        return _date(dict(zip(order, map(int, parts), strict=True)), locale) or text
    return text


def _date(parts: dict[str, int], locale: Locale) -> str | None:
    day = parts.get("d")
    month = parts.get("m")
    year = parts.get("y")
    if not (month and month <= 12 and (day or 1) <= 31):
        return locale.spell(year, "year") if year and len(parts) == 1 else None
    if not locale.english:
        return f"{day}/{month}/{year:02}" if day and year else None
    spoken = english.MONTH_NAMES[month - 1]
    if day:
        spoken += f" {locale.spell(day, 'ordinal')}{',' if year else ''}"
    return f"{spoken} {locale.spell(year, 'year')}" if year else spoken
