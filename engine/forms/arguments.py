"""Turns a form's entries into a call's arguments, and arguments back into single values."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

from antiphon.engine.forms.candidates import date_format
from antiphon.engine.forms.filling import Entries
from antiphon.engine.forms.schemas import Schema, without_null
from antiphon.engine.forms.slots import Form, Shape, Slot, shape_of, slots_of
from antiphon.engine.llm.base import ToolCall
from antiphon.engine.llm.tool_markup import new_call_id

_DATE_AND_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:00(\.0+)?)?(Z|[+-]\d\d:?\d\d)?")
_DEEPEST = 16


class Value(NamedTuple):
    """One thing that a caller can say or hear."""

    slot: Slot
    value: Any


def missing(form: Form, entries: Entries) -> Slot | None:
    """The slot to ask about next: an unclear one first, while the caller still has it in mind."""
    unclear = (s for s in form.slots if s.key in entries and not entries[s.key].is_clear)
    begun = {slot.name for slot in form.slots if slot.key in entries}
    empty = (
        slot
        for slot in form.slots
        if (slot.required or slot.name in begun) and slot.key not in entries
        if slot.shape is not Shape.COMPOUND
    )
    return next(unclear, None) or next(empty, None)


def arguments_of(form: Form, entries: Entries, zone: tzinfo | None) -> dict[str, Any]:
    """For a form in which nothing is `missing`."""
    required = form.schema.get("required")
    arguments: dict[str, Any] = {}
    for slot in form.slots:
        if (entry := entries.get(slot.key)) is None:
            if isinstance(required, list) and slot.name in required and not slot.required:
                arguments[slot.name] = None
        elif slot.part == "time":
            moment = datetime.fromisoformat(f"{arguments[slot.name]}T{entry.values[0]}")
            if slot.schema.get("format") == "date-time":
                moment = moment.replace(tzinfo=zone) if zone else moment.astimezone()
            with_space = "DD HH" in slot.description
            text = moment.isoformat(" " if with_space else "T")
            short = "HH:MM" in slot.description and ":SS" not in slot.description
            arguments[slot.name] = text[:16] if short and not moment.tzinfo else text
            if (day := date_format(replace(slot, part=""))) != "%Y-%m-%d" and short:
                arguments[slot.name] = moment.strftime(f"{day} %H:%M")
        else:
            arguments[slot.name] = entry.values[0]
    return arguments


def tool_call(form: Form, arguments: dict[str, Any]) -> ToolCall:
    return ToolCall(new_call_id(), form.name, json.dumps(arguments))


def values_in(form: Form, arguments: dict[str, Any]) -> list[Value]:
    """Every value in the arguments, however deep, and whether or not the schema knows of it."""
    return list(_of_object(form.slots, arguments, 0))


def _of_object(slots: tuple[Slot, ...], fields: dict[str, Any], depth: int) -> Iterator[Value]:
    known = {slot.name: slot for slot in slots}
    for name, value in fields.items():
        yield from values_of(known.get(name) or Slot(name, {}, shape_of(name, {})), value, depth)


def values_of(slot: Slot, value: Any, depth: int = 0) -> Iterator[Value]:
    if isinstance(value, dict) and depth < _DEEPEST:
        yield from _of_object(slots_of(slot.schema), value, depth + 1)
    elif isinstance(value, list) and depth < _DEEPEST:
        schema: Schema = without_null(slot.schema.get("items"))
        for item in value:
            yield from values_of(
                Slot(slot.name, schema, shape_of(slot.name, schema)), item, depth + 1
            )
    elif isinstance(value, str) and (found := _DATE_AND_TIME.fullmatch(value)):
        yield Value(replace(slot, shape=Shape.DATE, part="date"), found[1])
        yield Value(replace(slot, shape=Shape.TIME, part="time"), found[2])
    elif value not in (None, ""):
        yield Value(replace(slot, part="") if slot.part else slot, value)
