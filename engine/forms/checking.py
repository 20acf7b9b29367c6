"""Checks the calls that a chat model has written, before any of them reaches the client."""

import json
import re
from dataclasses import replace
from typing import Any

from antiphon.engine.errors import StageError
from antiphon.engine.forms import answers, filling, moves, planning, requests, results, tracing
from antiphon.engine.forms.arguments import (
    Value,
    arguments_of,
    missing,
    tool_call,
    values_in,
    values_of,
)
from antiphon.engine.forms.candidates import KINDS, find_words, plain
from antiphon.engine.forms.filling import Entry, Source
from antiphon.engine.forms.moves import Move
from antiphon.engine.forms.reader import questions
from antiphon.engine.forms.schemas import fits
from antiphon.engine.forms.slots import Form, Shape, Slot
from antiphon.engine.forms.transcript import Transcript, parsed_arguments
from antiphon.engine.llm.base import ToolCall

_QUANTITIES = ("quantity", "qty", "count")
_CONCEIVABLE = 0.1
_NOWHERE = -2
_STANDING = -1
"""The place of a value from the instructions or the schema, which stand before every line."""


async def review(call: Transcript, written: list[ToolCall]) -> Move:
    """The calls that may go out, and the question or read-back for the first that may not."""
    calls: list[ToolCall] = []
    held = Move()
    confirmed = False
    for made in written:
        form = call.forms.get(made.name)
        move = await _checked(call, form, made) if form else Move(calls=(made,))
        guarded = form is not None and await call.needs_consent(form)
        # One yes is good for one call.
        if not (guarded and confirmed):
            calls += move.calls
            confirmed = confirmed or (guarded and bool(move.calls))
        held = held if held.say else move
    if not (confirmed or call.request.opening):
        # The caller may have agreed, though the model makes no call, or one with other values.
        agreed = await planning.on_consent(call) or Move()
        for made in agreed.calls:
            if confirmed := await call.needs_consent(call.forms[made.name]):
                calls.append(made)
    return replace(Move() if confirmed else held, calls=tuple(calls))


async def wants_suggestion(call: Transcript, move: Move) -> bool:
    """Whether to consult the chat model: the forms have found no request, or one with no values.

    It knows more of the world than the reader does, such as that lavender is a plant.
    """
    if call.speaker_at(call.latest) != "caller" or not call.allowed or move.calls or move.write:
        return False
    form = await requests.open_request(call)
    if form is None or move == planning.TALK:
        return move == planning.TALK
    is_new = bool(await requests.requests_in(call, call.lines[call.latest]))
    return is_new and not await call.needs_consent(form) and move.proposal is None


async def taken_up(call: Transcript, suggested: ToolCall | None) -> Move | None:
    """A small model calls tools far too readily, so its call must use the caller's last words."""
    form = call.forms.get(suggested.name) if suggested else None
    if suggested is None or form is None:
        return None
    line = call.lines[call.latest]
    values = values_in(form, parsed_arguments(suggested))
    chance = (await call.about(line, questions.wants("caller", form.title))).yes
    is_fresh = any(tracing.says(line.text, value, call.today) for value in values)
    if not (form.slots or form.hands_over or form.hangs_up):
        is_fresh = answers.asks_something(line)
    if await requests.gives_up(call, line) or not (is_fresh or chance > _CONCEIVABLE):
        return None
    move = await _traced(call, form, suggested)
    return move if move.calls or (is_fresh and chance > _CONCEIVABLE) else None


async def _checked(call: Transcript, form: Form, made: ToolCall) -> Move:
    if call.embedded:
        return await _traced(call, form, made)
    if not form.tool.confirm:
        return Move(calls=(made,))
    # The client gets the arguments as they were read here, so nothing unheard can hide in them.
    arguments = parsed_arguments(made)
    return await moves.release(
        call, form, replace(made, arguments=json.dumps(arguments)), arguments
    )


async def _traced(call: Transcript, form: Form, written: ToolCall) -> Move:
    """The model's value stands if it has a source, unless the caller gave another one later.

    Otherwise the form's own value takes its place. With neither, it is missing.
    """
    entries = await filling.fill(call, form)
    entries = entries | await planning.request_as_prose(call, form, entries)
    proposed = parsed_arguments(written)
    for slot in form.slots:
        own = entries.get(slot.key)
        if not slot.required and slot.name not in proposed:
            entries.pop(slot.key, None)
        value = _in_format(call, slot, proposed.get(slot.name))
        if value is None or (own and own.has(value) and not own.is_clear):
            continue
        leaves = [Value(slot, value)] if slot.part else list(values_of(slot, value))
        places = [_source(call, leaf) for leaf in leaves]
        at = max(places, default=_STANDING)
        if _NOWHERE not in places and not (own and own.source is Source.CALLER and own.at > at):
            entries[slot.key] = Entry((value,), at, Source.CALLER)
    unwritten = (s for s in form.slots if s.required and s.key not in entries)
    if gap := missing(form, entries) or next(unwritten, None):
        return moves.ask(call, gap, entries)
    arguments = arguments_of(form, entries, call.now.tzinfo)
    if "properties" not in form.schema:
        # The schema names no arguments of its own, so each is traced as it comes.
        for name, value in proposed.items():
            if _NOWHERE not in [_source(call, leaf) for leaf in values_in(form, {name: value})]:
                arguments[name] = value
    if not fits(arguments, form.schema):
        raise StageError(f"the call does not hold arguments that fit the schema of {form.name}")
    return await moves.release(call, form, tool_call(form, arguments), arguments)


def _in_format(call: Transcript, slot: Slot, value: Any) -> Any:
    """The value as the schema wants it, or None. A model may write "7 pm" for 19:00."""
    if value is None or value == "":
        return None
    if slot.shape in (Shape.CODE, Shape.PHONE) and re.fullmatch(r"[a-z ]+", str(value)):
        # A small model fills a reference number with any word that the caller has said.
        return None
    if slot.part:
        halves = values_of(slot, value)
        return next((each.value for each in halves if each.slot.part == slot.part), None)
    if slot.shape in KINDS and call.language == "en":
        found = tracing.worked_out(Value(slot, value), call.today)
        if len(found) == 1 and fits(found[0], slot.schema):
            return found[0]
    alike = (each for each in slot.options if plain(each) == plain(value))
    return value if fits(value, slot.schema) else next(alike, None)


def _source(call: Transcript, leaf: Value) -> int:
    """The last line that says this value."""
    slot, value = leaf
    for at in reversed(range(len(call.lines))):
        line = call.lines[at]
        # The model's own words are no source, unless the caller has had them put as a question.
        counts = line.speaker != "agent" or (line.text.endswith("?") and at < call.latest)
        if line.speaker == "tool":
            if results.mention(call, at + 1, slot, (value,)) or find_words(value, line.text[:2000]):
                return at
        elif counts and tracing.says(line.text, leaf, call.today):
            return at
    if value in (slot.schema.get("default"), slot.schema.get("const")):
        return _STANDING
    if any(tracing.says(rule, leaf, call.today) for rule in filling.briefing_on(call, slot)):
        return _STANDING
    return _STANDING if _is_interpretation(call, leaf) else _NOWHERE


def _is_interpretation(call: Transcript, leaf: Value) -> bool:
    """Whether the value is the model's reading of the caller's words, which code cannot trace."""
    slot, value = leaf
    if call.language != "en":
        # The code reads only English dates and numbers, and an enum's words may be English too.
        return slot.shape not in (Shape.TEXT, Shape.PHONE, Shape.CODE, Shape.EMAIL)
    # "A large pizza" is one of them.
    is_one = slot.shape is Shape.NUMBER and plain(value) == "1" and slot.label in _QUANTITIES
    if slot.shape is not Shape.PROSE:
        return is_one
    # A summary is in the model's words, but most of the telling ones must be the caller's.
    said = " ".join(line.text for line in call.lines if line.speaker == "caller").lower()
    stems = [word[:4] for word in re.findall(r"[a-z]{4,}|\d+", str(value).lower())]
    return 2 * sum(stem in said for stem in stems) >= len(stems)
