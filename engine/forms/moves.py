"""What to do with a form or a call: ask for a value, read it all back, or send it to the client."""

from dataclasses import dataclass
from typing import Any

from antiphon.engine.forms import gate, wording
from antiphon.engine.forms.arguments import arguments_of, missing, tool_call, values_in
from antiphon.engine.forms.filling import Entries
from antiphon.engine.forms.schemas import fits
from antiphon.engine.forms.slots import Form, Slot
from antiphon.engine.forms.transcript import Transcript
from antiphon.engine.llm.base import ToolCall


@dataclass(frozen=True)
class Move:
    """One reply. Its parts happen in the order in which they stand here."""

    talk: bool = False
    """The chat model speaks."""
    write: Form | None = None
    """The chat model writes this tool's arguments, which are then checked."""
    say: str = ""
    calls: tuple[ToolCall, ...] = ()
    proposal: ToolCall | None = None
    """The call that `say` reads back."""


def ask(call: Transcript, slot: Slot, entries: Entries) -> Move:
    entry = entries.get(slot.key)
    if entry and not entry.allowed:
        return Move(say=f"{wording.not_allowed(slot, entry.values[0])} {wording.question(slot)}")
    if entry and len(entry.values) > 1:
        return Move(say=wording.which(slot, entry.values, call.today))
    return Move(say=wording.question(slot))


async def advance(call: Transcript, form: Form, entries: Entries) -> Move:
    """The next step toward calling this tool."""
    if slot := missing(form, entries):
        return ask(call, slot, entries)
    arguments = arguments_of(form, entries, call.now.tzinfo)
    if not (form.is_flat and fits(arguments, form.schema)):
        return Move(write=form)
    return await release(call, form, tool_call(form, arguments), arguments)


async def release(call: Transcript, form: Form, made: ToolCall, arguments: dict[str, Any]) -> Move:
    """Every call passes through here on its way to the client."""
    for at, line in enumerate(call.lines):
        if line.call and line.call.name == form.name and line.arguments == arguments:
            if line.message.pending:
                return Move(say=wording.STILL_WAITING)
            asked_again = any(each.speaker == "caller" for each in call.lines[at:])
            if not asked_again and await call.needs_consent(form):
                return Move(say=wording.OUTCOMES[await call.outcome(line)])
    if await gate.permits(call, form, arguments):
        return Move(calls=(made,))
    return read_back(call, form, made, arguments)


def read_back(call: Transcript, form: Form, made: ToolCall, arguments: dict[str, Any]) -> Move:
    values = values_in(form, arguments)
    return Move(say=wording.read_back(form, values, call.today, call.language), proposal=made)
