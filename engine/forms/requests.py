"""Tells which tools the caller is asking for, and which request is still open."""

import re
from typing import NamedTuple

from antiphon.engine.forms import answers, filling, gate, matching, wording
from antiphon.engine.forms.arguments import missing
from antiphon.engine.forms.candidates import plain
from antiphon.engine.forms.filling import Source
from antiphon.engine.forms.outcomes import Outcome
from antiphon.engine.forms.phrasing import (
    asks_for_a_value,
    last_question,
    mentions_a_person,
    names_a_date_or_time,
    sentences,
    takes_leave,
)
from antiphon.engine.forms.reader import questions
from antiphon.engine.forms.reader.questions import words_of
from antiphon.engine.forms.slots import Form
from antiphon.engine.forms.transcript import LIKELY, SURE, Line, Transcript

_JOINT = re.compile(r",? and (?:then |also )?|, (?:then|also) |(?<=[.?!]) (?=Also|And|Then)")
_MOST_PARTS = 3
_LONGEST_GOODBYE = 8
_POSSIBLE = 0.05
_PLAUSIBLE = 0.25
_WORTH_ASKING = 0.4
"""From here up to LIKELY, the caller is asked whether they want a transfer."""
_CHANGE_OF_SUBJECT = 0.9
"""How sure the reader must be of a request, in what should have been an answer to a question."""


class Request(NamedTuple):
    form: Form
    words: str


async def chance_of(call: Transcript, form: Form, text: str, before: str) -> float:
    """The chance that the caller asks for this tool.

    A wrong transfer ends the call, and the reader can hear one in "three people". So words about
    speaking to someone must bear it out, or else it counts for half, too little to act on. A
    hang-up needs words of parting, since the reader hears a goodbye in "forget it".
    """
    if form.hangs_up and not takes_leave(text, last_question(before)):
        return 0
    question = questions.wants("caller", form.title)
    chance = (await call.read(question, text, before)).yes
    if not form.hands_over:
        return chance
    if mentions_a_person(text):
        # Such a request often breaks into a question, beside which it is harder to recognize.
        return max(chance, (await call.read(question, text)).yes)
    return chance if mentions_a_person(last_question(before)) else chance / 2


async def likeliest(call: Transcript, text: str, before: str) -> tuple[float, Form]:
    scored = [(await chance_of(call, form, text, before), form) for form in call.allowed]
    # The reader can hardly tell `search_oneway` from `search_return`, but their own words can.
    names = {form: set(words_of(form.name).split()) for form in call.allowed}

    def is_named(form: Form) -> bool:
        own = names[form].difference(*(names[other] for other in names if other is not form))
        return any(word[:6] in plain(text) for word in own if len(word) > 4)

    if any(chance > _PLAUSIBLE and not form.hands_over for chance, form in scored):
        scored = [each for each in scored if each[0] > SURE or not each[1].hands_over]
    best = max(chance for chance, _ in scored)
    if best < _PLAUSIBLE:
        # On so little evidence only a look-up is worth trying, since it does no harm.
        scored = [
            each for each in scored if not await call.acts(each[1]) and each[0] > best / 2
        ] or scored
    close = [each for each in scored if each[0] > max(best - _POSSIBLE, LIKELY)] or scored
    return max(close, key=lambda each: (each[0] > LIKELY and is_named(each[1]), each[0]))


async def requests_in(call: Transcript, line: Line) -> list[Request]:
    """One, or several for "turn off the lights and lock the door"."""
    if not call.allowed:
        return []
    chance, form = await likeliest(call, line.text, line.before)
    if chance > LIKELY and (search := await _searches_again(call, line, form)):
        return [Request(search, line.text)]
    if chance < _POSSIBLE or not await _means_it(call, line, form, chance):
        return []
    parts = _JOINT.split(line.text)
    found = []
    for part in parts if 1 < len(parts) <= _MOST_PARTS else ():
        chance, its_form = await likeliest(call, part, "")
        if chance > _CHANGE_OF_SUBJECT:
            found.append(Request(its_form, part))
        elif found and not await call.acts(form) and len(part.split()) <= 3:
            # "The weather in Paris and in Rome."
            found.append(Request(found[-1].form, f"{found[0].words.rsplit(maxsplit=1)[0]} {part}"))
    return found if len(found) > 1 else [Request(form, line.text)]


def last_search(call: Transcript, line: Line) -> Form | None:
    """The tool that was last called before this line, if it is a search."""
    made = [each.call.name for each in call.lines[: call.lines.index(line)] if each.call]
    form = call.forms.get(made[-1]) if made else None
    return form if form and form.searches and form in call.allowed else None


async def _searches_again(call: Transcript, line: Line, form: Form) -> Form | None:
    """The last search, if the caller turns its offer down in words that sound like `form`.

    "Is there anything else? I want to book two rooms" books nothing.
    """
    search = last_search(call, line)
    if search is None or search is form:
        return None
    if not {slot.key for slot in search.slots} & {slot.key for slot in form.slots}:
        return None
    for sentence in filter(answers.wants_another, sentences(line.text)):
        wants = await call.read(questions.wants("caller", form.title), sentence)
        if form.searches or wants.yes < LIKELY:
            return search
    return None


async def _means_it(call: Transcript, line: Line, form: Form, chance: float) -> bool:
    """The bar for a request depends on what else the words could be."""
    if not form.hangs_up and await leaves(call, line, max(chance, _CHANGE_OF_SUBJECT)):
        return False
    if form.hands_over:
        return chance > _WORTH_ASKING
    at = call.lines.index(line)
    if await _is_an_echo(call, at, form):
        return False
    if any(matching.was_asked(slot, line) for each in call.allowed for slot in each.slots):
        return chance > _CHANGE_OF_SUBJECT and not await gives_up(call, line)
    is_reply = bool(line.before) and await call.seeks_consent(call.lines[at - 1])
    if chance > LIKELY and not is_reply:
        return True
    given = len(await filling.given(call, form, at, {}))
    if is_reply:
        # "No, cancel that" drops what was proposed. It does not ask for a tool that cancels.
        return chance > LIKELY and (given > 0 or not await _refuses(call, line))
    # Words that are not clearly a request are one if they also hold the tool's values.
    needed = sum(slot.required for slot in form.slots)
    if given >= needed > 0 and chance > 2 * _POSSIBLE and not await call.acts(form):
        return True
    is_harmless = not await call.acts(form) or await call.needs_consent(form)
    return given > (0 if chance > _PLAUSIBLE else 1) and (is_harmless or chance > _PLAUSIBLE)


async def _is_an_echo(call: Transcript, at: int, form: Form) -> bool:
    """Whether the words only sound like a request because they are about the tool's last call.

    "That's good" after a search is no new search, and "when will it come?" books no second cab.
    """
    line, last = call.lines[at], call.last_call(form)
    if not (line.before and 0 <= last < at):
        return False
    alone = await call.read(questions.wants("caller", form.title), line.text)
    if not await call.acts(form):
        return alone.yes < _POSSIBLE and not line.before.endswith("?")
    if await call.outcome(call.lines[last]) is Outcome.FAILED or not await call.needs_consent(form):
        return False
    says_little = alone.yes < _POSSIBLE or asks_for_a_value(line.text)
    return says_little and not await filling.given(call, form, at, {})


async def _refuses(call: Transcript, line: Line) -> bool:
    return (await call.about(line, questions.AGREES)).no > LIKELY or await gives_up(call, line)


async def leaves(call: Transcript, line: Line, above: float = _CHANGE_OF_SUBJECT) -> bool:
    """Whether the words are a goodbye and little else."""
    is_short = len(line.text.split()) <= _LONGEST_GOODBYE
    return is_short and (await call.about(line, questions.LEAVES)).yes > above


async def proposed(call: Transcript, line: Line) -> Form | None:
    """The acting tool that the agent's message asks to go ahead with."""
    scored = [
        ((await call.about(line, questions.wants("agent", form.title))).yes, form)
        for form in call.allowed
        if await call.acts(form) and await gate.asks_for(call, line, form)
    ]
    # Of a single trip and a round one, the read-back is for the one whose form is complete.
    best = max((chance for chance, _ in scored), default=0)
    complete = [each for each in scored if not missing(each[1], await filling.fill(call, each[1]))]
    scored = [each for each in complete if best - each[0] < _PLAUSIBLE] or scored
    named = max(scored, key=lambda each: each[0], default=None)
    if named is None or named[0] > LIKELY or wording.is_read_back(line.text, call.language):
        return named and named[1]
    # A mere list of values is for the tool that takes most of them.
    at = call.lines.index(line)
    counts = [(len(await filling.given(call, form, at, {})), form) for _, form in scored]
    count, form = max(counts, key=lambda each: each[0])
    return form if count else None


async def open_request(call: Transcript) -> Form | None:
    """The tool that the call is now about. An action stays open until it is done or dropped."""
    done: set[str] = set()
    looked_up = None
    for at in reversed(range(len(call.lines))):
        line = call.lines[at]
        if line.call and (form := call.forms.get(line.call.name)):
            if not await call.acts(form):
                looked_up = looked_up or form
            elif await call.outcome(line) is not Outcome.FAILED:
                done.add(form.name)
            elif not done:
                return form
        elif line.speaker == "agent" and not done and at >= call.latest - 5:
            offered = await proposed(call, line)
            if offered and await filling.given(call, offered, at, {}):
                return offered
        elif line.speaker == "caller":
            asked = [request.form for request in await requests_in(call, line)]
            if waiting := [form for form in asked if form.name not in done]:
                return waiting[0] if not done or len(asked) > 1 else looked_up
            if asked or await gives_up(call, line):
                break
    return looked_up


async def fullest(call: Transcript, form: Form) -> Form:
    """The tool itself, or a wider one of the same verb if its further values have been given, as
    a return date makes a single trip a round one."""
    own = {slot.key for slot in form.slots if slot.required}
    for other in call.allowed:
        needed = {slot.key for slot in other.slots if slot.required}
        same_verb = words_of(form.name).split()[:1] == words_of(other.name).split()[:1]
        if own and own < needed and same_verb:
            entries = await filling.fill(call, other)
            further = [entries[key] for key in needed - own if key in entries]
            said = [each.at for each in further if each.source is not Source.TOOL]
            since = max(call.last_call(form), call.last_call(other))
            if len(said) == len(needed - own) and max(said) > since:
                return other
    return form


async def gives_up(call: Transcript, line: Line) -> bool:
    """A second no, to the question of what to change, ends the request too."""
    if line.before.endswith(wording.WHAT_TO_CHANGE) and re.match(
        r"(no|nothing)\b\W*(thank|$)", line.text, re.I
    ):
        return True
    if await call.holds(line, questions.DROPS):
        # "Tuesday is no good after all. Let's say Friday." goes on with the request.
        *earlier, last = sentences(line.text)
        if not (earlier and names_a_date_or_time(last, call.today)):
            return True
    return await leaves(call, line)
