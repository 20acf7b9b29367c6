"""Tells, by code alone, whether a message says a value."""

import re
from datetime import date
from typing import Any

from antiphon.engine.forms import wording
from antiphon.engine.forms.arguments import Value
from antiphon.engine.forms.candidates import KINDS, Candidate, candidates, find_words, plain
from antiphon.engine.forms.slots import Shape, Slot

_SHAPE_OF_VALUE = (
    (r"\d{4}-\d\d-\d\d", Shape.DATE),
    (r"\d\d?:\d\d(:00)?", Shape.TIME),
    (r"\+?\d[\d ()-]{6,}", Shape.PHONE),
    (r"-?\d+(\.\d+)?", Shape.NUMBER),
)


def says(text: str, value: Value, today: date, language: str = "en") -> bool:
    """ "Half past seven this evening" says 19:30. A flag is said only in the server's wording."""
    if find_words(wording.detail(*value, today, language), text) and (
        _typed(value).shape not in KINDS or wording.is_read_back(text, language)
    ):
        return True
    if value.slot.shape is Shape.FLAG or isinstance(value.value, bool):
        return False
    if meanings := meanings_of(value, today):
        if any(meanings & set(map(plain, each.values)) for each in mentioned(text, value, today)):
            return True
        # "A ticket" says that the number of tickets is one.
        return meanings == {"1"} and bool(
            re.search(rf"\b(an?|single) (\w+ )?({value.slot.stems})", text, re.I)
        )
    if plain(value.value) == "none":
        return bool(re.search(rf"\b(none|(no|without)( \w+)? ({value.slot.stems}))", text, re.I))
    return find_words(value.value, text) is not None


def mentioned(text: str, value: Value, today: date) -> list[Candidate]:
    """The text's mentions of the same kind as this value."""
    slot = _typed(value)
    found = candidates(slot, text, today)
    # A bare "four" is not heard as four o'clock, but does answer "how many minutes?".
    return [
        each for each in found if not each.doubtful or slot.shape in (Shape.DURATION, Shape.CODE)
    ]


def meanings_of(value: Value, today: date) -> set[str]:
    return set(map(plain, worked_out(value, today)))


def worked_out(value: Value, today: date) -> list[Any]:
    """What a date, time or number stands for, in whichever format a model has written it."""
    text = str(value.value)
    if re.fullmatch(r"\d:\d\d|\d\d:\d\d(:00)?", text):
        # In an argument, "7:30" is on the 24-hour clock.
        text = wording.spoken(value.slot, text, today)
    elif value.slot.shape is Shape.DATE:
        text = wording.spoken(value.slot, text, today)
    whole = (each for each in candidates(_typed(value), text, today) if _covers(each, text))
    return [meaning for each in whole for meaning in each.values]


def _covers(found: Candidate, text: str) -> bool:
    return not re.search(r"\w", text[: found.start] + text[found.end :])


def _typed(value: Value) -> Slot:
    """The value's own form may show what the schema does not."""
    slot = value.slot
    for pattern, shape in _SHAPE_OF_VALUE:
        fits_anyway = slot.shape in KINDS and not (
            shape is Shape.DATE and slot.shape is Shape.WEEKDAY
        )
        if not fits_anyway and re.fullmatch(pattern, str(value.value)):
            return Slot(slot.name, {}, shape)
    return slot
