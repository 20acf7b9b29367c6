"""Answers that the server has word for word: a field of a result, or what the caller has given."""

import re

from antiphon.engine.forms import results, wording
from antiphon.engine.forms.filling import Entries
from antiphon.engine.forms.reader import questions
from antiphon.engine.forms.slots import Form, Shape, Slot
from antiphon.engine.forms.transcript import LIKELY, Line, Transcript
from antiphon.engine.language.values import Kind, corrected_digits, mentions

_MOST_FIELDS = 24
_MOST_FACTS = 4
_SURE = 0.8
_PLAUSIBLE = 0.15
"""For a question, the likeliest field is a better answer than the chat model's, from here up."""
_ASKING = re.compile(
    r"\?|\b(what|where|when|who|which|how|tell|give|know|need|want|like|get|find out)\b", re.I
)


def asks_something(line: Line) -> bool:
    return _ASKING.search(line.text) is not None


async def from_result(call: Transcript, line: Line, wanted: Form | None) -> str:
    """The fields that the caller asks for, of the result under discussion. `wanted` is a look-up
    that the same words may be asking for."""
    focus = results.in_focus(call)
    if focus is None or not asks_something(line):
        return ""
    source = call.lines[focus.at]
    scored = []
    for field, value in list(focus.record.items())[:_MOST_FIELDS]:
        # A result often repeats what it was asked, which the caller knows already.
        is_news = field not in source.arguments and value not in ("done", "ok", "success")
        is_named = not wanted and Slot(field, {}, Shape.TEXT).is_named_in(line.text)
        if value not in (None, "") and (is_news or is_named):
            scored.append(((await call.about(line, questions.asks_for(field))).yes, field))
    scored.sort(reverse=True)
    fields = [field for chance, field in scored[:_MOST_FACTS] if chance > LIKELY]
    if wanted and fields:
        searches = await call.about(line, questions.wants("caller", wanted.title))
        fields = fields if scored[0][0] > searches.yes else []
    if not (fields or wanted) and "?" in line.text:
        fields = [field for chance, field in scored[:1] if chance > _PLAUSIBLE]
    return " ".join(wording.fact(field, focus.record[field], call.today) for field in fields)


async def repeated(call: Transcript, line: Line, form: Form | None, entries: Entries) -> str:
    """What the caller asks to have read back: a slot that they name, or their last number."""
    number = _last_number(call)
    if not (number or entries) or (await call.about(line, questions.WANTS_REPEAT)).yes < _SURE:
        return ""
    filled = [slot for slot in form.slots if slot.key in entries] if form else []
    named = [slot for slot in filled if slot.is_named_in(line.text)]
    if number and not named and re.search(r"number|digit|code|\b(that|it)\b", line.text, re.I):
        return f"I have {wording.digits(number)}."
    details = (wording.detail(s, entries[s.key].values[0], call.today) for s in named or filled)
    return f"I have {', '.join(details)}." if filled else ""


def _last_number(call: Transcript) -> str:
    number = ""
    for line in call.lines[-12:]:
        if line.speaker == "caller":
            said = [each for each in mentions(line.text, call.today) if each.kind is Kind.DIGITS]
            long = [each.readings[0] for each in said if len(each.readings[0]) > 3]
            number = (number and corrected_digits(number, line.text)) or (long or [number])[-1]
    return number
