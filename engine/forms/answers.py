"""Answers that the server has word for word: a field of a result, or what the caller has given."""

import re

from antiphon.engine.forms import results, wording
from antiphon.engine.forms.candidates import find_words
from antiphon.engine.forms.filling import Entries
from antiphon.engine.forms.reader import questions
from antiphon.engine.forms.slots import Form, Shape, Slot, shape_of
from antiphon.engine.forms.transcript import LIKELY, Line, Record, Transcript
from antiphon.engine.language.values import Kind, corrected_digits, mentions

_MOST_FIELDS = 24
_MOST_FACTS = 4
_SURE = 0.8
_PLAUSIBLE = 0.15
"""For a question, the likeliest field is a better answer than the chat model's, from here up."""
_NAMED = 0.5
"""What the field's own name in the question adds to the reader's chance."""
_WANTS_ANOTHER = re.compile(r"(?<!the )\b(other|another|else|different)\b", re.I)
_WANTS_MORE = re.compile(r"\b(me|know) more\b|\b(more|any|some) (details|info)", re.I)
_READ_IT_BACK = re.compile(
    r"\b((read|say) .*back|repeat|I (gave|said|told)|you (have|got))\b", re.I
)
_ASKING = re.compile(
    r"\?|\b(what|where|when|who|which|how|tell|give|know|need|want|like|get|find out)\b", re.I
)


def asks_something(line: Line) -> bool:
    return _ASKING.search(line.text) is not None


def wants_another(text: str) -> bool:
    """Whether the caller turns from the result on offer to a different one."""
    return _WANTS_ANOTHER.search(text) is not None


async def from_result(
    call: Transcript, line: Line, is_news: bool = False, may_search: bool = False
) -> str:
    """The fields that the caller asks for, of the result under discussion.

    The words may also give the form a value (`is_news`), or sound like a request for a look-up
    (`may_search`). A field must then be clearly asked for.
    """
    focus = results.in_focus(call)
    if focus is None or not asks_something(line):
        return ""
    source = call.lines[focus.at]
    scored = []
    for field, value in list(focus.record.items())[:_MOST_FIELDS]:
        is_named = _names(line.text, field)
        # A result often repeats what it was asked, which the caller knows already.
        is_known = field in source.arguments or (field == "status" and not is_named)
        is_known = is_known or any(_has_said(each, value) for each in call.lines[focus.at :])
        if value not in (None, "") and not (is_known and (may_search or is_news or not is_named)):
            chance = (await call.about(line, questions.asks_for(field))).yes
            scored.append((chance + _NAMED * (is_named and not is_known), field))
    scored.sort(reverse=True)
    fields = [field for chance, field in scored[:_MOST_FACTS] if chance > LIKELY]
    if _WANTS_MORE.search(line.text):
        # "Tell me more" gets what has not been said yet.
        unsaid = [field for _, field in scored if not field.endswith("id")]
        return _facts(call, focus.record, unsaid[:_MOST_FACTS])
    if (may_search or is_news) and not (fields and scored[0][0] > _SURE):
        return ""
    if is_news and (may_search or "?" not in line.text):
        return ""
    if not fields and "?" in line.text and not wants_another(line.text):
        fields = [field for chance, field in scored[:1] if chance > _PLAUSIBLE]
    return _facts(call, focus.record, fields)


def new_codes(call: Transcript, result: Line) -> str:
    """The reference numbers that an action's result has given out."""
    record = result.records[0] if result.records else {}
    fields = [
        field
        for field, value in record.items()
        if shape_of(field, {}) is Shape.CODE and field not in result.arguments
        if re.fullmatch(r"[\w-]{3,12}", str(value))
    ]
    return _facts(call, record, fields[:1])


def _facts(call: Transcript, record: Record, fields: list[str]) -> str:
    return " ".join(wording.fact(field, record[field], call.today) for field in fields)


def _names(text: str, field: str) -> bool:
    """Whether the text has the field's main word: "address" for `street_address`."""
    head = re.split(r" (?:of|per|for|in) ", questions.words_of(field).removeprefix("number of "))[0]
    words = [word for word in head.split() if word not in ("number", "name")]
    return bool(words) and Slot(words[-1], {}, Shape.TEXT).is_named_in(text)


def _has_said(line: Line, value: object) -> bool:
    return line.speaker == "agent" and len(str(value)) > 3 and bool(find_words(value, line.text))


async def repeated(
    call: Transcript, line: Line, form: Form | None, entries: Entries, in_doubt: bool = False
) -> str:
    """What the caller asks to have read back: a slot that they name, or their last number.

    `in_doubt` if the words may ask for something else, as "what's their number?" does.
    """
    number = _last_number(call)
    if not (number or entries) or (await call.about(line, questions.WANTS_REPEAT)).yes < _SURE:
        return ""
    if in_doubt and not _READ_IT_BACK.search(line.text):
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
