"""Decides which slot each candidate in one message is meant for.

The reader scores each pair, and code adds what it knows for itself: that the slot was just asked
for, that a result lists the value under the slot's name, or that the form already has it there.
"""

import math
import re
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

from antiphon.engine.forms import results, roles, wording
from antiphon.engine.forms.candidates import (
    KINDS,
    Candidate,
    candidates,
    find_all,
    find_words,
    flag_value,
    plain,
)
from antiphon.engine.forms.phrasing import asks_for_a_value, ends_a_name, holds_back, rules_out
from antiphon.engine.forms.reader import questions
from antiphon.engine.forms.reader.reading import Reading
from antiphon.engine.forms.schemas import fits
from antiphon.engine.forms.slots import Form, Shape, Slot
from antiphon.engine.forms.transcript import LIKELY, Line, Transcript
from antiphon.engine.language.values import Kind

_HEAD_START = 0.42
"""What one of code's own reasons adds. By itself it is under LIKELY, so the reader can say no."""
_NUDGE = 0.2
"""What a weaker reason adds. It settles a close call between two slots."""
_MOST_OPTIONS = 8
"""Of a longer enum, the reader weighs only the options that are named."""
_SHORTEST_MESSAGE = 7
"""In words. "Hang on, let me think" is no message, though it answers the question for one."""
_IMPLIED_COUNTS = (1, 2)
_MAY_IMPLY_A_COUNT = re.compile(r"\b(just|only|myself|alone|own|solo|and|both|an?|single)\b", re.I)
""""Just me" and "my wife and I" hold no number for code to find."""
_REFERENCE = re.compile(r"^(this|that|their|its)\b|\b(this|that) \w+$")
""""This hotel" is the one under discussion, and no new name."""
_FUNCTION_WORDS = "what which where who the a an it is i am me him her them there".split()
_NOWHERE = Candidate(0, 0, ())
"""For a value that is meant, but that no particular words spell."""


class Match(NamedTuple):
    score: float
    slot: Slot
    found: Candidate


def was_asked(slot: Slot, line: Line) -> bool:
    return line.before.endswith(wording.question(slot))


def assigned(matches: list[Match]) -> list[tuple[Slot, Candidate]]:
    """The surest match goes first. No slot gets two values, and no words fill two slots."""
    chosen: list[tuple[Slot, Candidate]] = []
    for score, slot, found in sorted(matches, key=lambda each: -each.score):
        taken = any(slot is other or found.overlaps(words) for other, words in chosen)
        if score > LIKELY and not taken:
            chosen.append((slot, found))
    return chosen


async def scored(
    call: Transcript, form: Form, at: int, known: dict[str, Any], month: date | None
) -> list[Match]:
    """`known` has the form's values before line `at`, by their slots' keys."""
    line = call.lines[at]
    agrees = False
    if line.before and await call.seeks_consent(call.lines[at - 1]):
        agrees = await call.agrees(line)
        line = await call.without_side_questions(line)
        # With a read-back in view, the reader takes its values for the caller's.
        line = line if any(was_asked(s, line) for s in form.slots) else replace(line, before="")
    # A phone number that another form asked for is not this one's reference number.
    asked = [slot for each in call.forms.values() for slot in each.slots if was_asked(slot, line)]
    own = {slot.key for slot in asked} & {slot.key for slot in form.slots}
    spoken_for = {kind for slot in asked if not own for kind in KINDS.get(slot.shape, ())}
    matches = []
    for slot in form.slots:
        if spoken_for.intersection(KINDS.get(slot.shape, ())) - {Kind.DATE, Kind.TIME}:
            continue
        judge = _Judge(call, at, line, slot, known)
        if slot.shape is Shape.FLAG:
            pairs = await judge.flag()
        elif slot.shape is Shape.CHOICE:
            pairs = await judge.options()
        elif slot.shape in KINDS:
            alike = sum(KINDS.get(each.shape) == KINDS[slot.shape] for each in form.slots)
            pairs = await judge.worked_out(alike == 1, month)
        else:
            pairs = [] if slot.shape is Shape.COMPOUND else await judge.words()
        # A plain yes holds no value that code cannot see: a name at least has its capital.
        if agrees and not was_asked(slot, line) and slot.shape not in KINDS:
            pairs = [pair for pair in pairs if _is_spelled_out(slot, pair[1], line.text)]
        role = roles.role_of(form, slot)
        for score, found in pairs:
            if role and found.end and (pointed := roles.role_at(line.text, found.start)):
                score += _HEAD_START if pointed == role else -_HEAD_START
            if not rules_out(line.text, found.start):
                matches.append(Match(score, slot, found))
    return matches


class _Judge:
    """Scores one message's candidates for one slot."""

    def __init__(
        self, call: Transcript, at: int, line: Line, slot: Slot, known: dict[str, Any]
    ) -> None:
        self._call, self._at, self._line, self._slot = call, at, line, slot
        self._known = known.get(slot.key)
        self._of_others = [value for key, value in known.items() if key != slot.key]
        self._speaker: questions.Speaker = "caller" if line.speaker == "caller" else "agent"
        self._asked = was_asked(slot, line)
        # A greeting's "How can I help?" asks for no value.
        is_asking = at > 1 and asks_for_a_value(line.before)
        self._wanting = slot.required and self._known is None and is_asking
        """The agent has asked for something in its own words, and this slot is still empty."""

    async def _where(self) -> Reading:
        return await self._call.about(self._line, questions.gives(self._speaker, self._slot.title))

    async def _picks(self, option: Any) -> float:
        question = questions.picks(self._speaker, self._slot.title, str(option))
        return (await self._call.about(self._line, question)).yes

    def _repeats(self, found: Candidate) -> bool:
        """An agent that says a value again means it for the slot that already has it."""
        return self._speaker == "agent" and plain(self._known) in map(plain, found.values)

    def _unprompted(self, chance: float) -> float:
        """For a value with no witness but the reader, the reader must be sure."""
        if self._asked:
            return chance
        return chance + _NUDGE if self._wanting else chance ** (2 if self._slot.required else 5)

    async def flag(self) -> list[tuple[float, Candidate]]:
        line = self._call.lines[self._at]
        reading = await self._call.about(line, questions.sets(self._speaker, self._slot.title))
        if self._asked and max(reading.yes, reading.no) < LIKELY:
            reading = await self._call.about(line, questions.AGREES)
        value = flag_value(self._slot, reading.yes > reading.no)
        chance = max(reading.yes, reading.no)
        if not self._slot.is_named_in(f"{line.before} {line.text}"):
            chance = chance if self._asked else chance**6
        return [(chance, replace(_NOWHERE, values=(value,)))]

    async def options(self) -> list[tuple[float, Candidate]]:
        options, text = self._slot.options, self._line.text
        named = [found for each in options for found in find_all(each, text)]
        # "Economy" is not named by "premium economy".
        named = [a for a in named if not any(_is_inside(a, b) for b in named)][:_MOST_OPTIONS]
        pairs = []
        for found in named:
            chance = await self._picks(found.values[0])
            if len(named) > 1:
                chance *= (1 + (await self._where()).overlap(found.start, found.end)) / 2
            pairs.append(
                (chance + _HEAD_START + 0.1 * (self._asked or self._repeats(found)), found)
            )
        if not named and self._speaker == "caller" and len(options) <= _MOST_OPTIONS:
            # Words that suit several options, as "a visit" does, have picked none of them.
            chances = [await self._picks(option) for option in options]
            rival = sorted([0.0, 0.0, *chances])[-2]
            before = self._line.before
            is_topic = self._slot.is_named_in(before) or any(find_words(o, before) for o in options)
            is_asked = self._asked or (self._wanting and is_topic)
            for option, chance in zip(options, chances, strict=True):
                # Unasked, the words must at least come near it, as "tires" does `tire_change`.
                stems = (word[:4] for word in questions.words_of(str(option)).split())
                if not (is_asked or any(each in text.lower() for each in stems)):
                    continue
                pairs.append(
                    (self._unprompted(max(chance - rival, 0)), replace(_NOWHERE, values=(option,)))
                )
        return pairs

    async def worked_out(self, alone: bool, month: date | None) -> list[tuple[float, Candidate]]:
        """`alone` if the form has no other slot of this kind."""
        call, slot = self._call, self._slot
        found = candidates(slot, self._line.text, call.today, month)
        # A message may hold any number, but a date is nearly always the form's one date.
        alone = alone and slot.shape not in (Shape.NUMBER, Shape.CODE)
        pairs = []
        for each in found:
            reading = await self._where()
            overlap = reading.overlap(each.start, each.end)
            if not (each.doubtful or slot.shape is Shape.NUMBER):
                # If the reader's first choice goes to another slot, its second will do.
                overlap = 0.6 + 0.4 * overlap
            expected = self._asked or (alone and not each.doubtful) or self._repeats(each)
            expected = expected or results.lists(call, self._at, slot, each.values)
            is_telling = alone and not each.doubtful and slot.shape not in (Shape.DATE, Shape.TIME)
            only_answer = len(found) == 1 and (self._asked or (is_telling and slot.required))
            reasons = _HEAD_START * expected + 0.1 * only_answer + _NUDGE * self._wanting
            pairs.append((reading.yes * overlap + min(reasons, LIKELY + 0.02), each))
        unfilled = slot.shape is Shape.NUMBER and all(score < LIKELY for score, _ in pairs)
        if unfilled and self._speaker == "caller" and _MAY_IMPLY_A_COUNT.search(self._line.text):
            for count in _IMPLIED_COUNTS:
                value = count if fits(count, slot.schema) else str(count)
                chance = await self._picks(count)
                chance = chance + _HEAD_START if self._asked else self._unprompted(chance) ** 2
                pairs.append((chance, replace(_NOWHERE, values=(value,))))
        return pairs

    async def words(self) -> list[tuple[float, Candidate]]:
        """Any value for this slot that is already known, and the reader's own run of words."""
        text, reading = self._line.text, await self._where()
        if self._asked and self._slot.is_free_text and not text.endswith("?"):
            answer = Candidate(0, len(text), (text,), allowed=fits(text, self._slot.schema))
            gives_up = await self._call.holds(self._line, questions.DROPS)
            stalls = holds_back(text) and len(text.split()) < _SHORTEST_MESSAGE
            return [] if gives_up or stalls else [(math.inf, answer)]
        listed = results.values_for(self._call, self._at, self._slot)
        known = [found for each in (*listed, self._known) if each for found in find_all(each, text)]
        known = [a for a in known if not any(_is_inside(a, b) for b in known)]
        known = [each for each in known if not ends_a_name(text, each.start)]
        pairs = []
        for found in known:
            chance = reading.yes * reading.overlap(found.start, found.end)
            is_witnessed = found.values[0] in listed or self._repeats(found)
            pairs.append((chance + (LIKELY + 0.01) * is_witnessed, found))
        start, end = reading.best_span(text, self._barred(text))
        words = text[start:end].strip(' .,?!"')
        found = Candidate(start, end, (words,), allowed=fits(words, self._slot.schema))
        # "Park" is short for the one result that is called "Park Hotel".
        # The agent's "Lions vs Bears" is the right form of the caller's "Lions vs Bears game".
        longer = listed if self._speaker == "agent" else (*listed, self._known)
        whole = [each for each in longer if each and find_words(words, str(each))]
        if len(set(whole)) == 1 and not self._asked:
            found = replace(found, values=(whole[0],))
        # An agent that says "the concert" does not rename it.
        renames = self._speaker == "agent" and self._known and words.islower()
        refers_back = (self._known or listed) and _REFERENCE.search(words)
        # "What genre is it?" names the slot, and gives it nothing.
        is_empty = set(questions.words_of(words).split()) <= {
            *_FUNCTION_WORDS,
            *self._slot.label.split(),
        }
        if not (is_empty or renames or refers_back):
            # A name in a read-back, or in an answer, is very likely for the slot that lacks one.
            lacks = self._speaker == "agent" and self._slot.required and self._known is None
            is_answer = self._asked or ((self._wanting or (lacks and start)) and words[0].isupper())
            chance = reading.yes + _HEAD_START if is_answer else self._unprompted(reading.yes)
            # A longer name is the agent's whole form of the caller's short one.
            grows = self._speaker == "agent" and not listed and self._known and chance > LIKELY
            grows = grows and words[0].isupper() and words.split()[-1].istitle()
            longest = max(map(str, self._of_others), key=len, default="")
            grows = grows and not (
                len(longest) > len(str(self._known)) and find_words(longest, words)
            )
            pairs.append((chance + bool(grows and find_words(self._known, words)), found))
        return pairs

    def _barred(self, text: str) -> list[tuple[int, int]]:
        """The places of dates and times, which belong to a name only if it is a whole message."""
        if self._slot.shape is Shape.PROSE or self._asked:
            return []
        found = (
            each
            for shape in (Shape.DATE, Shape.TIME)
            for each in candidates(Slot("", {}, shape), text, self._call.today)
            if not each.doubtful and not text[each.start].isupper()
        )
        return [(each.start, each.end) for each in found]


def _is_spelled_out(slot: Slot, found: Candidate, text: str) -> bool:
    words = text[found.start : found.end]
    if slot.shape is Shape.FLAG:
        return slot.is_named_in(text) and "?" not in text
    return bool(words) and (slot.shape is Shape.CHOICE or (found.start > 0 and words[0].isupper()))


def _is_inside(short: Candidate, long: Candidate) -> bool:
    return short.overlaps(long) and short.end - short.start < long.end - long.start
