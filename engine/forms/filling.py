"""Fills in a tool's form from the call so far. Every value comes from somebody's words or a result.

Code finds the candidates (`candidates.py`), and the reader matches them to slots (`matching.py`).
The lines are read in order, so that later words replace earlier ones.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum, auto
from typing import Any

import anyio.lowlevel

from antiphon.engine.forms import matching, results, wording
from antiphon.engine.forms.candidates import (
    KINDS,
    Candidate,
    candidates,
    date_format,
    plain,
)
from antiphon.engine.forms.phrasing import asks_for_a_value
from antiphon.engine.forms.reader import questions
from antiphon.engine.forms.schemas import fits
from antiphon.engine.forms.slots import Form, Shape, Slot
from antiphon.engine.forms.spelling import respelled
from antiphon.engine.forms.transcript import LIKELY, Line, Transcript
from antiphon.engine.language.values import corrected_digits, part_of_day

_ABOUT_THE_CALLER = re.compile(r"\b(caller|customer|user|guest|patient)\b", re.I)


class Source(Enum):
    CALLER = auto()
    AGENT = auto()
    """A read-back, or something that the agent has offered from a result."""
    TOOL = auto()
    """A result, an earlier call or the instructions."""


@dataclass(frozen=True)
class Entry:
    values: tuple[Any, ...]
    """More than one while it is ambiguous."""
    at: int
    """The line that gave it."""
    source: Source
    allowed: bool = True

    @property
    def is_clear(self) -> bool:
        return self.allowed and len(self.values) == 1

    def has(self, value: Any) -> bool:
        return plain(value) in map(plain, self.values)


Entries = dict[str, Entry]
"""By the slot's key."""


async def fill(call: Transcript, form: Form) -> Entries:
    return (await history_of(call, form))[-1]


async def history_of(call: Transcript, form: Form) -> list[Entries]:
    """The form as it stood after each line, and lastly with its gaps filled from the results."""
    if form.name not in call.filled:
        call.filled[form.name] = await _read_through(call, form)
    history: list[Entries] = call.filled[form.name]
    return history


async def _read_through(call: Transcript, form: Form) -> list[Entries]:
    entries: Entries = {}
    history = []
    acts = await call.acts(form)
    for at, line in enumerate(call.lines):
        # With every answer remembered nothing here would wait, and a long call would hold the loop.
        await anyio.lowlevel.checkpoint()
        if line.speaker == "tool":
            news = {} if line.message.late or line.message.pending else _from_call(form, line, at)
        else:
            news = await given(call, form, at, entries)
        entries = dict(entries)
        for slot in form.slots:
            old, new = entries.get(slot.key), news.get(slot.key)
            # What the agent says of one result must not narrow the next search.
            if new and new.source is Source.AGENT and not acts and (old or not slot.required):
                continue
            if new and not (old and _repeats(new, old)):
                entries[slot.key] = new
        history.append(entries)
    for slot in form.slots:
        if slot.required and slot.key not in entries and (found := await _looked_up(call, slot)):
            entries = entries | {slot.key: found}
    return [*history, entries]


def _repeats(new: Entry, old: Entry) -> bool:
    """When only the agent says a value again, it keeps its place and its source."""
    return new.source is not Source.CALLER and old.is_clear and new.has(old.values[0])


async def given(call: Transcript, form: Form, at: int, entries: Entries) -> Entries:
    """The values that one line gives. `entries` is the form before it."""
    line = call.lines[at]
    from_caller = line.speaker == "caller"
    if not from_caller and _ends_in_own_words(call, line):
        return {}
    # What the agent says counts if it is a read-back, or if the caller then says yes to it.
    trusted = from_caller or await call.seeks_consent(line) or await call.is_affirmed(line)
    # A greeting such as "Rose Garden, how can I help?" is no offer of that name.
    is_offer = line.text.endswith("?") and not asks_for_a_value(line.text)
    if not trusted and is_offer and call.speaker_at(at + 1) == "caller":
        trusted = await call.holds(call.lines[at + 1], questions.AGREES)
    if not (trusted or any(each.call for each in call.lines[:at])):
        return {}
    scored = [
        each
        for each in await matching.scored(call, form, at, _as_known(entries), _month(form, entries))
        if trusted or _is_from_a_result(call, at, each)
    ]
    source = Source.CALLER if from_caller else Source.AGENT
    news: Entries = {}
    for slot, found in matching.assigned(scored):
        values = _narrowed(call, at, slot, found.values, entries.get(slot.key))
        news[slot.key] = Entry(values, at, source, found.allowed)
    if not from_caller:
        return news
    return _amended(form, line, at, entries) | news | _respelled(form, line, at, entries, news)


def _is_from_a_result(call: Transcript, at: int, match: matching.Match) -> bool:
    """If the results have a field of the slot's name, the value must be from that field.

    So must a number, which may be anything, and the value of a slot that could stay empty.
    """
    by_name = match.slot.shape is Shape.NUMBER or not match.slot.required
    by_name = by_name or bool(results.values_for(call, at, match.slot))
    find = results.lists if by_name else results.mention
    return find(call, at, match.slot, match.found.values)


def _as_known(entries: Entries) -> dict[str, Any]:
    return {key: entry.values[0] for key, entry in entries.items() if entry.is_clear}


def _ends_in_own_words(call: Transcript, line: Line) -> bool:
    """The server's questions and read-backs come from the form, and can add nothing to it."""
    asked = [wording.question(slot) for form in call.forms.values() for slot in form.slots]
    return (
        line.text.endswith(tuple(asked))
        or wording.is_read_back(line.text, call.language)
        or wording.is_choice(line.text)
    )


def _narrowed(
    call: Transcript, at: int, slot: Slot, values: tuple[Any, ...], old: Entry | None
) -> tuple[Any, ...]:
    """Settles "at seven" by what has been on offer, by the earlier value, or by opening hours."""
    if len(values) < 2:
        return values
    if offered := [each for each in values if results.mention(call, at, slot, (each,))]:
        return tuple(offered)
    if old and old.is_clear and old.has(same := min(values, key=lambda v: not old.has(v))):
        return (same,)
    if slot.shape is not Shape.TIME:
        return values
    if old and old.is_clear:
        return (min(values, key=lambda each: abs(_hour(each) - _hour(old.values[0]))),)
    hours = [
        _hour(each.values[0])
        for rule in call.briefing
        if re.search(r"\b(open|clos|hours|serv)", rule, re.I)
        for each in candidates(slot, rule, call.today)
        if len(each.values) == 1 and not each.doubtful
    ]
    open_then = [each for each in values if hours and min(hours) <= _hour(each) <= max(hours)]
    return tuple(open_then) or values


def _hour(value: Any) -> float:
    hour, minute = map(int, re.findall(r"\d+", str(value))[:2])
    half = str(value)[-2:]
    return (hour % 12 + 12 * (half == "PM") if half in ("AM", "PM") else hour) + minute / 60


def _amended(form: Form, line: Line, at: int, entries: Entries) -> Entries:
    """Answers that only make sense beside an earlier value: "evening", or "it ends in 8"."""
    news = {}
    for slot in form.slots:
        if (old := entries.get(slot.key)) is None:
            continue
        if slot.shape is Shape.TIME and len(old.values) > 1 and (half := part_of_day(line.text)):
            values = tuple(each for each in old.values if (_hour(each) >= 12) == (half == "pm"))
            news[slot.key] = Entry(values or old.values, at, Source.CALLER)
        is_number = slot.shape in (Shape.PHONE, Shape.CODE) and old.is_clear
        if is_number and (digits := corrected_digits(plain(old.values[0]), line.text)):
            news[slot.key] = Entry((digits,), at, Source.CALLER, fits(digits, slot.schema))
    return news


def _respelled(form: Form, line: Line, at: int, entries: Entries, news: Entries) -> Entries:
    names = {}
    slots = [slot for slot in form.slots if slot.shape is Shape.TEXT and "name" in slot.label]
    # Where the form has several names, a spelling belongs to the one that it was given for.
    slots = [slot for slot in slots if slot.key in news] or sorted(
        (slot for slot in slots if slot.key in entries), key=lambda slot: entries[slot.key].at
    )[-1:]
    for slot in slots:
        new, old = (
            str(each.values[0]) if (each := known.get(slot.key)) else None
            for known in (news, entries)
        )
        # Each of two names takes only the spelling that is part of its own value.
        if name := respelled(line.text if len(slots) == 1 else new or "", new, old):
            names[slot.key] = Entry((name,), at, Source.CALLER, fits(name, slot.schema))
    return names


def _month(form: Form, entries: Entries) -> date | None:
    """The earliest date so far, if the form takes two: "until the 9th" is in the same month."""
    slots = [slot for slot in form.slots if slot.shape is Shape.DATE]
    days = []
    for slot in slots:
        with suppress(KeyError, ValueError):
            days.append(datetime.strptime(str(entries[slot.key].values[0]), date_format(slot)))
    return min(days).date() if days else None


def _from_call(form: Form, line: Line, at: int) -> Entries:
    """An earlier call's arguments carry over to any tool that has one of the same name."""
    return {
        slot.key: Entry((value,), at, Source.TOOL)
        for slot in form.slots
        if (value := line.arguments.get(slot.name)) is not None and slot.takes(value)
    }


async def _looked_up(call: Transcript, slot: Slot) -> Entry | None:
    """A required value that nobody has said: a field of the result under discussion, such as its
    id, something that the instructions say of the caller, or the schema's own."""
    focus = results.in_focus(call)
    value = focus.record.get(slot.name) if focus else None
    if focus and value is not None and slot.takes(value):
        return Entry((value,), focus.at, Source.TOOL)
    for rule in briefing_on(call, slot):
        reading = await call.read(questions.gives("agent", slot.title), rule)
        start, end = reading.best_span(rule)
        spoken = [Candidate(start, end, (rule[start:end],))] if reading.yes > LIKELY else []
        for found in candidates(slot, rule, call.today) if slot.shape in KINDS else spoken:
            if len(found.values) == 1 and not found.doubtful and fits(found.values[0], slot.schema):
                return Entry(found.values, -1, Source.TOOL)
    fixed = slot.options if len(slot.options) == 1 else []
    fixed = [slot.schema[key] for key in ("const", "default") if key in slot.schema] or fixed
    return Entry((fixed[0],), -1, Source.TOOL) if fixed and not slot.part else None


def briefing_on(call: Transcript, slot: Slot) -> list[str]:
    """The instructions' sentences that give this value, as "The caller's name is Sam" does.

    Any other name or number there is the business's own, and must not be taken for the caller's.
    """
    label = "[ _]".join(map(re.escape, slot.label.split()))
    states = re.compile(rf"\b{label}( number)?( is|:| ?=) ", re.I)
    is_id = slot.label.endswith(" id")
    return [
        rule
        for rule in call.briefing
        if states.search(rule) and (is_id or _ABOUT_THE_CALLER.search(rule))
    ]
