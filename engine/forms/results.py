"""What the tools have returned, and which of it the caller and the agent are talking about."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from antiphon.engine.forms.candidates import KINDS, candidates, find_words, plain
from antiphon.engine.forms.schemas import fits
from antiphon.engine.forms.slots import Shape, Slot
from antiphon.engine.forms.transcript import Line, Record, Transcript

_MOST_RESULTS = 3


class Focus(NamedTuple):
    record: Record
    at: int
    """The line of the result that holds it."""


def _before(call: Transcript, at: int) -> list[Line]:
    found = [line for line in call.lines[:at] if line.call and not line.message.pending]
    return found[-_MOST_RESULTS:]


def values_for(call: Transcript, at: int, slot: Slot) -> list[Any]:
    """What recent results before line `at` list under this slot's name."""
    records = (record for line in _before(call, at) for record in line.records)
    listed = (each[slot.name] for each in records if each.get(slot.name) not in (None, ""))
    return [value for value in dict.fromkeys(listed) if fits(value, slot.schema)]


def lists(call: Transcript, at: int, slot: Slot, values: Sequence[Any]) -> bool:
    """Whether a result has one of these values under this slot's name."""
    return bool(set(map(plain, values)) & set(map(plain, values_for(call, at, slot))))


def mention(call: Transcript, at: int, slot: Slot, values: Sequence[Any]) -> bool:
    """Whether a result has one of these values anywhere, be it JSON or prose."""
    if slot.shape is Shape.FLAG or lists(call, at, slot, values):
        return lists(call, at, slot, values)
    for line in _before(call, at):
        if slot.shape not in KINDS:
            if any(find_words(value, line.text) for value in values):
                return True
            continue
        for each in candidates(slot, line.text[:2000], call.today):
            # In JSON, "10:30" is on the 24-hour clock.
            meant = each.values[:1] if line.text.lstrip()[:1] in "{[" else each.values
            if not each.doubtful and set(map(plain, values)) & set(map(plain, meant)):
                return True
    return False


def in_focus(call: Transcript) -> Focus | None:
    """The record that was last talked about, or the latest result's only one."""
    for at in reversed(range(len(call.lines))):
        line = call.lines[at]
        records = [each for each in line.records if not each.get("error")]
        if line.message.pending or not records:
            continue
        if len(records) == 1:
            return Focus(records[0], at)
        for later in reversed(call.lines[at + 1 :]):
            scores = [sum(_named(call, each, records, later)) for each in records]
            if later.speaker != "tool" and max(scores):
                return Focus(records[scores.index(max(scores))], at)
        return None
    return None


def _named(call: Transcript, record: Record, records: list[Record], line: Line) -> Iterator[float]:
    """A weight for each of the record's values that the line says. The rarer, the heavier."""
    clock = Slot("time", {}, Shape.TIME)
    times = {
        value
        for each in candidates(clock, line.text, call.today)
        if not each.doubtful
        for value in each.values
    }
    for key, value in record.items():
        sharers = sum(other.get(key) == value for other in records)
        if sharers < len(records) and (value in times or find_words(value, line.text)):
            # A bare digit may be anything, such as the number of results.
            yield (0.2 if len(str(value)) == 1 else 1) / sharers
