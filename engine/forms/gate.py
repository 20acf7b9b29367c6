"""Reads the history for `engine/consent`, which decides whether a confirmed tool may be called."""

import re
from dataclasses import replace
from typing import Any

from antiphon.engine import consent
from antiphon.engine.forms import filling, phrasing, tracing, wording
from antiphon.engine.forms.arguments import Value, values_in
from antiphon.engine.forms.candidates import find_words, plain
from antiphon.engine.forms.outcomes import Outcome
from antiphon.engine.forms.reader import questions
from antiphon.engine.forms.slots import TRUTHS, Form, Shape
from antiphon.engine.forms.transcript import LIKELY, Line, Transcript
from antiphon.engine.language.lexicon import lexicon_for
from antiphon.engine.language.words import before_the_question, is_question, words_of

_LOOKS = re.compile(
    r"\b(search|look|find|check(?![ -]?(in|out|the (following|details))\b))\b", re.I
)


async def permits(call: Transcript, form: Form, arguments: dict[str, Any]) -> bool:
    """Whether this call may go to the client now."""
    if not await call.needs_consent(form):
        return True
    values = values_in(form, arguments)
    turns = await _turns(call, form, values)
    needed = frozenset(map(str, range(len(values))))
    if not form.tool.confirm:
        # Only the instructions ask for consent, so a yes to a question with any value will do.
        needed &= turns[-2].states if len(turns) > 1 and turns[-2].states else needed
    return consent.consented(needed, turns)


async def unheard(call: Transcript, form: Form, arguments: dict[str, Any]) -> set[str]:
    """The names of the arguments that the caller has yet to hear."""
    values = values_in(form, arguments)
    turns = await _turns(call, form, values)
    numbers = consent.unheard(frozenset(map(str, range(len(values)))), turns)
    return {values[int(number)].slot.name for number in numbers}


async def reads_back(call: Transcript, form: Form, arguments: dict[str, Any]) -> bool:
    """Whether one of the agent's last two messages both said a value and asked to go ahead."""
    values = values_in(form, arguments)
    for line in [each for each in call.lines if each.speaker == "agent"][-2:]:
        said = [await _states(call, line, value) for value in values]
        if any(said) and await asks_for(call, line, form):
            return True
    return False


async def agrees(call: Transcript, line: Line) -> bool:
    if call.language == "en":
        return await call.agrees(line)
    # The reader knows only English, so elsewhere the answer must be nothing but a yes.
    said = words_of(line.text)
    yeses, polite = (
        lexicon_for(call.language).yeses.split(),
        lexicon_for(call.language).polite.split(),
    )
    return any(word in yeses for word in said) and all(word in yeses + polite for word in said)


async def asks_for(call: Transcript, line: Line, form: Form) -> bool:
    """Whether the agent's message asks to go ahead with this tool, and with no other."""
    if line.message.cut and not is_question(line.text):
        return False
    if wording.is_read_back(line.text, call.language):
        return any(wording.opening(form, call.language) + mark in line.text for mark in ":.")
    if call.language != "en":
        return False
    if not (await call.seeks_consent(line) or await _sums_up(call, line, form)):
        return False
    # A message about a search may score high for the search, though it offers to book.
    rivals = [f for f in call.forms.values() if _LOOKS.search(line.text) or await call.acts(f)]
    chances = {
        each.name: (await call.about(line, questions.wants("agent", each.title))).yes
        for each in (form, *rivals)
    }
    # A read-back may be only a list of values, and then it names no tool at all.
    return max(chances.values()) - chances[form.name] < LIKELY


async def _ends_on_it(call: Transcript, line: Line, form: Form, values: list[Value]) -> bool:
    """Whether the message's last question is the go-ahead, since that is the one a yes answers.

    In "That's $50 to Maria. Have you paid her before?" it is not.
    """
    question = phrasing.last_question(line.text)
    if not question or wording.is_read_back(line.text, call.language):
        return True
    if phrasing.asks_otherwise(question, f"{form.title} {[each.value for each in values]}"):
        return False
    if phrasing.is_a_check(question) or any(
        [await _states(call, replace(line, text=question), each) for each in values]
    ):
        return True
    return (await call.read(questions.wants("agent", form.title), question)).yes > LIKELY or (
        find_words(questions.words_of(form.name).partition(" ")[0], question) is not None
    )


async def _sums_up(call: Transcript, line: Line, form: Form) -> bool:
    """Whether a message that does not ask to go ahead is a read-back all the same.

    A statement is one if it follows the caller's request for this tool, with no result between.
    So is a short "Five people?" after a read-back that the caller has corrected.
    """
    at = call.lines.index(line)
    if is_question(line.text):
        was_corrected = call.speaker_at(at - 1) == "caller" and await _refuses(call, at - 1)
        is_open = phrasing.asks_for_a_value(line.text)
        return was_corrected and not is_open and bool(await filling.given(call, form, at, {}))
    if not await call.is_affirmed(line):
        return False
    for earlier in reversed(call.lines[:at]):
        if earlier.speaker == "tool":
            break
        if earlier.speaker == "caller" and await call.holds(
            earlier, questions.wants("caller", form.title)
        ):
            return True
    return False


async def _turns(call: Transcript, form: Form, values: list[Value]) -> list[consent.Turn]:
    """A turn names a value by its place in `values`."""
    history = await filling.history_of(call, form)
    turns = []
    for at, line in enumerate(call.lines):
        if line.speaker == "tool":
            if line.call and line.call.name == form.name:
                # A second booking needs a whole read-back of its own. A retry does not.
                failed = await call.outcome(line) is Outcome.FAILED
                spent = frozenset(map(str, range(0 if failed else len(values))))
                turns.append(consent.Turn("tool", contradicts=spent))
            continue
        line = await call.without_side_questions(line)
        entries = {key: entry for key, entry in history[at].items() if entry.at == at}
        # In another language the reader's values are noise, and a whole read-back is needed anyway.
        entries = entries if call.language == "en" else {}
        states = {n for n, value in enumerate(values) if await _states(call, line, value)}
        if at == call.latest - 1 and (ending := call.lines[at + 1].message.unheard.strip()):
            # The caller has answered over this line, so they knew only the start of it.
            heard = line.text.removesuffix(ending).rstrip()
            for_good = f"{heard}. {lexicon_for(call.language).go_ahead}"
            own = wording.is_read_back(line.text, call.language)
            start = replace(line, text=for_good if own else heard)
            states = {n for n in states if await _states(call, start, values[n])}
        contradicts = await _contradicted(call, line, values, states, entries)
        if not (entries or contradicts or states) and await _refuses(call, at):
            # The caller has objected to something, and the form cannot tell to what.
            contradicts = set(range(len(values)))
        # Only the last exchange can be the consent, so no other is judged.
        near_end = at >= call.latest - 2
        may_ask = line.speaker == "agent" and bool(states or re.search(r"\?|confirm\b", line.text))
        if call.last_call(form) == at - 1:
            # After a failure, "would you like a receipt?" does not propose another try.
            may_ask = may_ask and bool(states or "again" in line.text)
        turns.append(
            consent.Turn(
                line.speaker,
                frozenset(map(str, states)),
                frozenset(map(str, contradicts)),
                asks=near_end
                and may_ask
                and await asks_for(call, line, form)
                and await _ends_on_it(call, line, form, values),
                agrees=near_end
                and line.speaker == "caller"
                and await agrees(call, call.lines[at])
                and not _adds_a_value(values, entries),
                early=before_the_question(line.before, line.message.unheard),
            )
        )
    return turns


async def _refuses(call: Transcript, at: int) -> bool:
    line = call.lines[at]
    if not (line.before and call.language == "en" and await call.seeks_consent(call.lines[at - 1])):
        return False
    return (await call.about(line, questions.AGREES)).no > LIKELY


async def _states(call: Transcript, line: Line, value: Value) -> bool:
    if tracing.says(line.text, value, call.today, call.language):
        return True
    is_flag = value.slot.shape is Shape.FLAG and line.speaker == "agent"
    if not (is_flag and value.slot.is_named_in(line.text)):
        return False
    if wording.is_read_back(line.text, call.language):
        return False
    reading = await call.about(line, questions.sets("agent", value.slot.title))
    return (reading.yes if TRUTHS.get(str(value.value).lower()) else reading.no) > LIKELY


async def _contradicted(
    call: Transcript, line: Line, values: list[Value], states: set[int], entries: filling.Entries
) -> set[int]:
    """Either witness is enough: the form, or a date, time or number that the call does not have."""
    found = set()
    meanings = [tracing.meanings_of(value, call.today) for value in values]
    for number, value in enumerate(values):
        entry = entries.get(value.slot.key)
        if entry and not (line.speaker == "agent" and number in states):
            same = meanings[number] & set(map(plain, entry.values)) or entry.has(value.value)
            if not (
                same or any(tracing.says(str(each), value, call.today) for each in entry.values)
            ):
                found.add(number)
        # One date in a read-back may seem to state both ends of a stay, so a stray one counts.
        is_shared = value.slot.shape is Shape.DATE and meanings.count(meanings[number]) > 1
        if (number in states and line.speaker == "agent" and not is_shared) or not meanings[number]:
            continue
        strays = [
            each
            for each in tracing.mentioned(line.text, value, call.today)
            if not any(
                other_meanings & set(map(plain, same_words.values))
                for other, other_meanings in zip(values, meanings, strict=True)
                for same_words in tracing.mentioned(line.text, other, call.today)
                if same_words.overlaps(each)
            )
            if not any(_within_text(line.text, each.start, other) for other in values)
        ]
        if strays and (line.speaker == "caller" or await call.holds(line, questions.SEEKS_CONSENT)):
            found.add(number)
    return found


def _within_text(text: str, place: int, value: Value) -> bool:
    """Whether this place is inside a value, as the 12 of "12 Mill Lane" is."""
    found = find_words(value.value, text) if isinstance(value.value, str) else None
    return found is not None and found.start <= place < found.end


def _adds_a_value(values: list[Value], entries: filling.Entries) -> bool:
    """ "Yes, and with a high chair" agrees to a call that has not been proposed."""
    return bool(entries.keys() - {value.slot.key for value in values})
