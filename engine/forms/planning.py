"""Chooses the next move from the forms, for a chat model that cannot be left to call tools itself.

After the caller has spoken, the first of these that applies decides the reply:

1. They ask for a person, and there is a tool for that.
2. They say yes to a read-back (`on_consent`, which serves every model).
3. They ask to hear a detail again, or ask for a field of a tool's result.
4. They ask for several things at once.
5. They give up, or only acknowledge while a tool is still at work.
6. They ask for a look-up, or their words complete one.
7. They ask for an action, or add to one that is open.

Otherwise the chat model talks, and the open form's next question follows its words.
"""

from collections.abc import Mapping
from dataclasses import replace

from antiphon.engine.forms import answers, filling, gate, moves, requests, results, wording
from antiphon.engine.forms.arguments import arguments_of, missing, tool_call
from antiphon.engine.forms.candidates import KINDS, candidates
from antiphon.engine.forms.filling import Entries, Entry, Source
from antiphon.engine.forms.moves import Move
from antiphon.engine.forms.outcomes import Outcome
from antiphon.engine.forms.phrasing import (
    asks_about_it,
    asks_for_a_value,
    last_question,
    only_asks,
    takes_leave,
)
from antiphon.engine.forms.reader import questions
from antiphon.engine.forms.schemas import fits
from antiphon.engine.forms.slots import Form, Shape
from antiphon.engine.forms.transcript import LIKELY, Line, Transcript, parsed_arguments
from antiphon.engine.llm.base import ToolCall
from antiphon.engine.llm.tool_markup import new_call_id

TALK = Move(talk=True)
_MOST_REPEATS = 3


async def plan(call: Transcript, proposals: Mapping[str, ToolCall]) -> Move:
    if call.request.must_call:
        return await _forced(call, proposals)
    speaker = call.speaker_at(call.latest)
    if speaker == "tool":
        return await _after_result(call)
    if speaker != "caller":
        return TALK
    line = call.lines[call.latest]
    asked = await requests.requests_in(call, line)
    if person := next((each for each in asked if each.form.hands_over), None):
        return await _hand_over(call, line, person)
    return (
        await on_remembered_consent(call, proposals)
        or await on_consent(call)
        or await _answer(call, line, asked)
        or await _several(call, asked)
        or await _proceed(call, line, asked[0].form if asked else None)
    )


async def _hand_over(call: Transcript, line: Line, request: requests.Request) -> Move:
    """A transfer cannot be taken back, so in doubt the caller is asked first."""
    form = request.form
    move = await _advance(call, form)
    chance = await requests.chance_of(call, form, request.words, line.before)
    was_offered = wording.opening(form, call.language) in line.before and await gate.agrees(
        call, line
    )
    if move.calls and chance < LIKELY and not was_offered:
        return moves.read_back(call, form, move.calls[0], parsed_arguments(move.calls[0]))
    return move


async def on_remembered_consent(call: Transcript, proposals: Mapping[str, ToolCall]) -> Move | None:
    """A yes to the server's own read-back makes the very call that was read."""
    before = call.lines[call.latest].before if call.speaker_at(call.latest) == "caller" else ""
    for text, made in proposals.items():
        form = call.forms.get(made.name)
        was_read = before.endswith(text) and form in call.allowed
        agreed = was_read and await gate.agrees(call, call.lines[call.latest])
        if form and agreed and await gate.permits(call, form, parsed_arguments(made)):
            return Move(calls=(replace(made, call_id=new_call_id()),))
    return None


async def on_consent(call: Transcript) -> Move | None:
    """A yes to a read-back in anyone's words makes the call that the form holds."""
    at = call.latest
    if (call.speaker_at(at - 1), call.speaker_at(at)) != ("agent", "caller"):
        return None
    if not await gate.agrees(call, call.lines[at]):
        return None
    form = await requests.proposed(call, call.lines[at - 1])
    form = form and await requests.fullest(call, form)
    if form is None or not form.is_flat or missing(form, entries := await _filled(call, form)):
        return None
    arguments = arguments_of(form, entries, call.now.tzinfo)
    # A detail that the agent or a result brought up is left out, unless it has been read back.
    for name in await gate.unheard(call, form, arguments):
        slots = (slot for slot in form.slots if slot.name == name and slot.key in entries)
        if any(not s.required and entries[s.key].source is not Source.CALLER for s in slots):
            entries = {key: entry for key, entry in entries.items() if key != name}
    move = await moves.advance(call, form, entries)
    if move.calls and await call.needs_consent(form):
        arguments = parsed_arguments(move.calls[0])
        # "Would you like to book?" opens the booking. It is not yet a read-back.
        if arguments and not await gate.reads_back(call, form, arguments):
            return moves.read_back(call, form, move.calls[0], arguments)
    return move


async def _filled(call: Transcript, form: Form) -> Entries:
    """The form as a call would use it."""
    entries = await filling.fill(call, form)
    acts = await call.acts(form)
    entries = entries | await request_as_prose(call, form, entries)
    if not acts or await call.needs_consent(form) or _is_pending(call, form):
        return entries
    # "Set another timer" must not take the last one's length, but "now off" keeps the room.
    return {} if _is_spent(call, form, entries) else entries


async def request_as_prose(call: Transcript, form: Form, entries: Entries) -> Entries:
    """The caller's own request serves as a search's query, or as the reason for a transfer."""
    if await call.acts(form) and not form.hands_over:
        return {}
    slots = [slot for slot in form.slots if slot.shape is Shape.PROSE and slot.required]
    for at, line in reversed(list(enumerate(call.lines)) if slots else []):
        asked = await requests.requests_in(call, line) if line.speaker == "caller" else []
        if form in (each.form for each in asked):
            return {
                slot.key: Entry((line.text,), at, Source.CALLER)
                for slot in slots
                if slot.key not in entries or entries[slot.key].at < at
                if fits(line.text, slot.schema)
            }
    return {}


def _is_spent(call: Transcript, form: Form, entries: Entries) -> bool:
    """Whether the tool has been called, and no value has been given since."""
    called_at = call.last_call(form)
    return called_at >= 0 and all(entry.at <= called_at for entry in entries.values())


def _is_pending(call: Transcript, form: Form) -> bool:
    return any(
        each.message.pending and each.call and each.call.name == form.name for each in call.lines
    )


async def _advance(call: Transcript, form: Form) -> Move:
    return await moves.advance(call, form, await _filled(call, form))


async def changed_slots(call: Transcript, form: Form) -> set[str]:
    """The keys of the slots to which the caller's last words gave a new value."""
    history = [{}, *await filling.history_of(call, form)]
    old, new = history[call.latest], history[call.latest + 1]
    return {key for key, entry in new.items() if key not in old or entry.values != old[key].values}


async def _forced(call: Transcript, proposals: Mapping[str, ToolCall]) -> Move:
    """The client demands a call. It still gets a question in place of a made-up value."""
    last = next((line for line in reversed(call.lines) if line.speaker == "caller"), None)
    form = call.allowed[0]
    if last and len(call.allowed) > 1:
        form = (
            await requests.open_request(call)
            or (await requests.likeliest(call, last.text, last.before))[1]
        )
    return await on_remembered_consent(call, proposals) or await _advance(call, form)


async def _answer(call: Transcript, line: Line, asked: list[requests.Request]) -> Move | None:
    """Something that the server knows exactly, and that a small model would garble."""
    form = await requests.open_request(call)
    entries = await filling.fill(call, form) if form else {}
    wanted = asked[0].form if asked else None
    # "Anything on Friday?" is a new search, and no question about the last one's date.
    changed = await changed_slots(call, form) if form else set()
    searched = answers.wants_another(line.text) and requests.last_search(call, line)
    if searched and await changed_slots(call, searched):
        return None
    news = [slot for slot in form.slots if slot.key in changed] if form else []
    # "Is there wifi?" only sounds like a wish for wifi.
    news = [slot for slot in news if slot.shape is not Shape.FLAG]
    is_named = any(not str(entries[slot.key].values[0]).islower() for slot in news)
    # "Who is in it?" sounds like the search that found it, but would find nothing new.
    is_about_it = asks_about_it(line.text) and not (is_named or answers.wants_another(line.text))
    is_repeat = wanted and call.last_call(wanted) >= 0 and asks_for_a_value(line.text) and not news
    said = ""
    if wanted and await call.acts(wanted):
        said = await answers.from_result(call, line) if only_asks(line.text) and not news else ""
    elif wanted and wanted.searches and (is_about_it or is_repeat):
        said = await answers.from_result(call, line)
    elif not any(slot.shape in KINDS for slot in news):
        said = await answers.from_result(call, line, bool(news), may_search=bool(wanted))
    said = await answers.repeated(call, line, form, entries, bool(said or wanted)) or said
    if not said:
        return None
    follow = await follow_up(call)
    return replace(follow, talk=False, say=f"{said} {follow.say}".strip())


async def _several(call: Transcript, asked: list[requests.Request]) -> Move | None:
    """The calls that are ready are made together. The other requests stay open."""
    calls: dict[tuple[str, str], ToolCall] = {}
    if len(asked) > 1 and len({form for form, _ in asked}) == 1:
        # "From Leeds and going to York" is one request, since its parts give different values.
        given = [await changed_slots(call.with_last_words(words), form) for form, words in asked]
        if all(given) and not set.intersection(*given):
            return None
    for form, words in asked if len(asked) > 1 else ():
        move = await _advance(call.with_last_words(words), form)
        calls |= {(each.name, each.arguments): each for each in move.calls}
    return Move(calls=tuple(calls.values())) if calls else None


async def _proceed(call: Transcript, line: Line, wanted: Form | None) -> Move:
    form = wanted or await requests.open_request(call)
    acting = form if form and await call.acts(form) else None
    changed = await changed_slots(call, form) if form else set()
    if not wanted and not changed and await requests.gives_up(call, line):
        parts = takes_leave(line.text, last_question(line.before))
        only_drops = not parts and await call.holds(line, questions.DROPS)
        if not only_drops and await requests.leaves(call, line):
            if parts and (hang_up := next((each for each in call.allowed if each.hangs_up), None)):
                return await _advance(call, hang_up)
            # After a booking, a small model is apt to answer a goodbye with the booking again.
            return Move(say=wording.GOODBYE) if call.forms and call.latest > 1 else TALK
        return Move(say=wording.DROPPED) if line.before.endswith("?") else TALK
    if lookup := await _lookup_due(call, line, form, wanted):
        return lookup
    adds_nothing = _is_pending(call, wanted) if wanted else not answers.asks_something(line)
    if adds_nothing and not changed and any(each.message.pending for each in call.lines):
        return Move(say=wording.STILL_WAITING)
    if form and (wanted or changed or await _answers_for(call, line, form)):
        return await _advance(call, await requests.fullest(call, form))
    if acting and (refusal := await _on_refusal(call, line, acting)):
        return refusal
    follow = await follow_up(call)
    is_first_miss = line.before.endswith(follow.say) and wording.NOT_UNDERSTOOD not in line.before
    if follow.say and is_first_miss and not answers.asks_something(line):
        # The words were probably a misheard answer. If it happens again, the chat model replies.
        return replace(follow, talk=False, say=f"{wording.NOT_UNDERSTOOD} {follow.say}")
    return follow


async def _answers_for(call: Transcript, line: Line, form: Form) -> bool:
    """Whether the caller answers a question with one of this form's values, be it new or not."""
    entries = await filling.fill(call, form)
    return "?" in line.before and any(entry.at == call.latest for entry in entries.values())


async def _lookup_due(
    call: Transcript, line: Line, form: Form | None, wanted: Form | None
) -> Move | None:
    """A look-up that these words complete, such as a search for free times before a booking."""
    acting = form if form and await call.acts(form) else None
    if form and not acting and (wanted or await changed_slots(call, form)):
        return None
    gap = missing(acting, await filling.fill(call, acting)) if acting else None
    for lookup in call.allowed:
        keys = {slot.key for slot in lookup.slots}
        needed = {slot.key for slot in lookup.slots if slot.required}
        if await call.acts(lookup):
            continue
        # "I'd like to see a comedy" may be taken for the action, but only the search can start.
        is_asked = await call.holds(line, questions.wants("caller", lookup.title)) or (
            answers.wants_another(line.text) and lookup is requests.last_search(call, line)
        )
        serves = acting and lookup.searches and keys & {slot.key for slot in acting.slots}
        related = serves if form else line.before.endswith("?")
        if not (is_asked or related):
            continue
        changed = await changed_slots(call, lookup)
        # What the action lacks, such as the name of a film, is what a search can offer.
        finds_gap = gap and gap.shape is Shape.TEXT and gap.key not in keys and lookup.searches
        is_refined = needed & changed or (changed and is_asked)
        is_open = finds_gap and not needed and (changed or is_asked)
        if (is_refined or is_open) and (move := await _advance(call, lookup)).calls:
            return move
    return None


async def _on_refusal(call: Transcript, line: Line, form: Form) -> Move | None:
    """After "no", or "the name is wrong", with no new value."""
    asked_what = line.before.endswith(wording.WHAT_TO_CHANGE)
    refused = call.speaker_at(call.latest - 1) == "agent" and (
        await gate.asks_for(call, call.lines[call.latest - 1], form)
        and (await call.about(line, questions.AGREES)).no > LIKELY
    )
    if not (asked_what or refused):
        return None
    if slot := next((slot for slot in form.slots if slot.is_named_in(line.text)), None):
        return Move(say=wording.question(slot))
    return Move(say=wording.WHAT_TO_CHANGE) if refused else None


async def follow_up(call: Transcript) -> Move:
    """The chat model talks, and then the open form gets its next question or its read-back."""
    form = await requests.open_request(call)
    if form is None:
        return TALK
    entries = await _filled(call, form)
    move = Move()
    if slot := missing(form, entries):
        move = moves.ask(call, slot, entries)
    elif form.is_flat and await call.needs_consent(form):
        arguments = arguments_of(form, entries, call.now.tzinfo)
        move = moves.read_back(call, form, tool_call(form, arguments), arguments)
    # A question that has been passed over again and again is dropped.
    said = [line.text for line in call.lines if line.speaker == "agent"][-_MOST_REPEATS:]
    ignored = sum(text.endswith(move.say) for text in said) == _MOST_REPEATS
    return TALK if ignored or _is_spent(call, form, entries) else replace(move, talk=True)


async def _after_result(call: Transcript) -> Move:
    result = call.lines[call.latest]
    assert result.call
    form = call.forms.get(result.call.name)
    if await call.outcome(result) is not Outcome.DONE:
        return TALK
    if form and form.hands_over:
        return Move(say=wording.HANDING_OVER)
    if form and await call.acts(form):
        # The caller may have added a question to their yes.
        asked = (
            call.lines[call.latest - 1] if call.speaker_at(call.latest - 1) == "caller" else None
        )
        fact = await answers.from_result(call, asked) if asked else ""
        follow = await follow_up(call)
        if codes := answers.new_codes(call, result):
            # The chat model would garble a reference number, and the caller must have it exactly.
            parts = (wording.OUTCOMES[Outcome.DONE], codes, fact * (fact not in codes), follow.say)
            return replace(follow, talk=False, say=" ".join(filter(None, parts)))
        return replace(follow, say=f"{fact} {follow.say}".strip())
    action = await requests.open_request(call)
    if action is None or not await call.acts(action) or await _offers_a_choice(call, action):
        return TALK
    move = await _advance(call, action)
    if move.calls or move.write:
        return move
    if result.records == [{"available": True}]:
        # There is nothing to put into words, and a small model would garble the details.
        return replace(move, say=f"{wording.AVAILABLE} {move.say}")
    return replace(move, talk=True)


async def _offers_a_choice(call: Transcript, form: Form) -> bool:
    """Whether the latest result lists several things, or other times than the one asked for."""
    result = call.lines[call.latest]
    entries = await filling.fill(call, form)
    return len(result.records) > 2 or any(
        any(not each.doubtful for each in candidates(slot, result.text[:2000], call.today))
        and not results.mention(call, call.latest + 1, slot, entries[slot.key].values)
        for slot in form.slots
        if slot.shape is Shape.TIME and slot.key in entries
    )
