"""A call as the forms see it: its lines, its tools, today's date, and a reader to ask."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal

from antiphon.engine.compute import Due
from antiphon.engine.forms import phrasing
from antiphon.engine.forms.outcomes import Outcome, outcome_of
from antiphon.engine.forms.reader import questions
from antiphon.engine.forms.reader.questions import Query
from antiphon.engine.forms.reader.reading import Reader, Reading
from antiphon.engine.forms.slots import Form
from antiphon.engine.language.codes import language_code
from antiphon.engine.language.dictated import with_spelled_words
from antiphon.engine.language.values import stated_date
from antiphon.engine.llm.base import ChatRequest, Message, ToolCall

LIKELY = 0.5
SURE = 0.85
"""For a yes. A doubtful one costs one more question, and a wrong one costs a booking."""
MOST_LINES = 60
"""A value from further back than this is asked for again."""
LONGEST_LINE = 2000
"""Of a longer message, only the end is read."""
_LONGEST_RESULT = 20_000
_MOST_RECORDS = 50
_MOST_REMEMBERED = 2000
_CUE = re.compile(r"\((I have been silent|A tool returned:)[^\n]*\)")
_ABOUT_CONSENT = re.compile(
    r"confirm|agree|permission|\bback\b|\byes\b|before|\bask|check|until|once|only", re.I
)

Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Line:
    speaker: Literal["caller", "agent", "tool"]
    text: str
    message: Message
    before: str = ""
    """For the caller's words, the agent's just before them."""
    call: ToolCall | None = None
    """For a tool's result, the call that it answers."""

    @cached_property
    def arguments(self) -> Record:
        return parsed_arguments(self.call) if self.call else {}

    @cached_property
    def parsed(self) -> Any:
        """A tool's whole result as JSON, or else as text."""
        return _json(self.message.text)

    @cached_property
    def records(self) -> list[Record]:
        """The objects in a tool's result, each with its plain fields only."""
        return list(_records(self.parsed, 0))[:_MOST_RECORDS] if self.call else []


@dataclass
class Notes:
    """What one call's reader has already answered. A turn then costs only its own questions."""

    reader: Reader
    readings: dict[Query, Reading] = field(default_factory=dict)

    async def read(self, query: Query, due: Due) -> Reading:
        if (reading := self.readings.pop(query, None)) is None:
            reading = await self.reader.read(query, due)
        # The latest to be used goes last, so the first is the one to forget.
        self.readings[query] = reading
        if len(self.readings) > _MOST_REMEMBERED:
            del self.readings[next(iter(self.readings))]
        return reading


@dataclass
class Transcript:
    request: ChatRequest
    forms: dict[str, Form]
    now: datetime
    notes: Notes
    due: Due
    embedded: bool
    """Whether the chat model runs in this process. Another is left to follow its instructions."""
    filled: dict[str, Any] = field(default_factory=dict, init=False)
    """Where `filling.py` keeps each form that it has filled in for this reply."""

    def with_last_words(self, text: str) -> "Transcript":
        """The call as it would be had the caller said only this in their last turn."""
        said = self.lines[self.latest].message
        messages = (replace(m, text=text) if m is said else m for m in self.request.messages)
        return replace(self, request=replace(self.request, messages=tuple(messages)))

    @cached_property
    def lines(self) -> list[Line]:
        return _lines(self.request.messages[-2 * MOST_LINES :])[-MOST_LINES:]

    @cached_property
    def briefing(self) -> list[str]:
        """The sentences of the instructions, and of the notes that a client has added."""
        notes = (each.text for each in self.request.messages if each.role == "system")
        return phrasing.sentences("\n".join([self.request.instructions, *notes])[:_LONGEST_RESULT])

    @cached_property
    def news(self) -> list[str]:
        """What the client has told the agent since its last reply, other than by a result."""
        latest = takewhile(lambda each: each.role != "assistant", reversed(self.request.messages))
        told = [each.text for each in latest if each.role == "system" or _CUE.search(each.text)]
        # With no caller to answer, the instructions are for this very reply.
        return told if self.speaker_at(self.latest) in ("caller", "tool") else told + self.briefing

    @cached_property
    def today(self) -> date:
        dated = (each for each in reversed(self.briefing) if re.search(r"\d", each))
        return next(filter(None, map(stated_date, dated)), self.now.date())

    @property
    def language(self) -> str:
        return language_code(self.request.language or "en")

    @cached_property
    def allowed(self) -> list[Form]:
        return [self.forms[tool.name] for tool in self.request.allowed_tools]

    @cached_property
    def latest(self) -> int:
        """The place of the last line, apart from calls that still await their results."""
        settled = (at for at, line in enumerate(self.lines) if not line.message.pending)
        return max(settled, default=-1)

    def speaker_at(self, at: int) -> str:
        return self.lines[at].speaker if 0 <= at < len(self.lines) else ""

    def last_call(self, form: Form) -> int:
        """The place of this tool's last call, or -1."""
        places = (
            at for at, line in enumerate(self.lines) if line.call and line.call.name == form.name
        )
        return max(places, default=-1)

    async def read(self, question: str, text: str, before: str = "") -> Reading:
        return await self.notes.read(Query(question, text, before), self.due)

    async def about(self, line: Line, question: str) -> Reading:
        return await self.read(question, line.text, line.before)

    async def holds(self, line: Line, question: str) -> bool:
        return (await self.about(line, question)).yes > LIKELY

    async def seeks_consent(self, line: Line) -> bool:
        """Whether the agent's message asks to go ahead. After a failure, "would 8 do?" does."""
        if phrasing.asks_for_a_value(line.text):
            return False
        if await self.holds(line, questions.SEEKS_CONSENT):
            return True
        at = self.lines.index(line)
        tried = self.lines[at - 1] if at else line
        if not (tried.call and line.text.endswith("?") and tried.call.name in self.forms):
            return False
        acts = await self.acts(self.forms[tried.call.name])
        return acts and await self.outcome(tried) is Outcome.FAILED

    async def is_affirmed(self, line: Line) -> bool:
        """Whether the agent has made a statement, and the caller has said outright that it is so.

        "That's four on Friday." needs no question mark to be a read-back, if "Yes, that's right"
        follows. A mere "okay" does not make it one, and neither does a yes to bad news.
        """
        at = self.lines.index(line)
        if (self.speaker_at(at - 1), self.speaker_at(at + 1)) != ("caller", "caller"):
            return False
        answer = self.lines[at + 1]
        if "?" in line.text or line.message.cut or answer.message.unheard.strip():
            return False
        if not phrasing.affirms(answer.text, line.text):
            return False
        return await self.agrees(answer) and not await self.holds(line, questions.FAILED)

    async def agrees(self, line: Line) -> bool:
        """Whether the caller's words are a clear yes, with or without a question on the side."""
        if phrasing.holds_back(line.text):
            return False
        whole = await self.about(line, questions.AGREES)
        if whole.yes > SURE or whole.no > LIKELY:
            return whole.yes > SURE
        shorter = phrasing.without_side_questions(line.text, self.today)
        return (await self.read(questions.AGREES, shorter, line.before)).yes > SURE

    async def without_side_questions(self, line: Line) -> Line:
        """In "Yes. Is there parking for two cars?", the two is no number of guests."""
        shorter = phrasing.without_side_questions(line.text, self.today)
        if line.speaker == "caller" and shorter != line.text and await self.agrees(line):
            return replace(line, text=shorter)
        return line

    async def acts(self, form: Form) -> bool:
        """Whether the tool changes something. Otherwise it only looks something up."""
        if form.tool.confirm or form.hands_over:
            return True
        return (await self.read(questions.CHANGES, form.title)).yes > LIKELY

    async def needs_consent(self, form: Form) -> bool:
        """Whether the tool is marked, or acts under instructions that say to ask first."""
        if form.tool.confirm:
            return True
        if not (self.embedded and form.slots and await self.acts(form)) or form.hands_over:
            return False
        # Long instructions would take seconds to read whole.
        for rule in filter(_ABOUT_CONSENT.search, (*self.briefing, form.tool.description)):
            if phrasing.demands_consent(rule):
                return True
            if (await self.read(questions.DEMANDS_CONSENT, rule)).yes > LIKELY:
                return True
        return False

    async def outcome(self, result: Line) -> Outcome:
        if result.message.pending:
            return Outcome.OPEN
        if isinstance(found := outcome_of(result.parsed), Outcome):
            return found
        failed = (await self.read(questions.FAILED, found[:300])).yes > LIKELY
        return Outcome.FAILED if failed else Outcome.DONE


def parsed_arguments(call: ToolCall) -> Record:
    return value if isinstance(value := _json(call.arguments), dict) else {}


def _lines(messages: tuple[Message, ...]) -> list[Line]:
    calls = {call.call_id: call for message in messages for call in message.calls}
    lines: list[Line] = []
    for message in messages:
        last = lines[-1] if lines else None
        text = message.text[-LONGEST_LINE:].strip()
        if message.role == "tool" and (call := calls.get(message.call_id or "")):
            lines.append(Line("tool", message.text[:_LONGEST_RESULT], message, call=call))
        elif message.role == "user" and (text := _CUE.sub("", text).strip()):
            before = last.text if last and last.speaker == "agent" else ""
            lines.append(Line("caller", with_spelled_words(text), message, before))
        elif message.role == "assistant" and text and last and last.speaker == "agent":
            lines[-1] = replace(last, text=f"{last.text} {text}"[-LONGEST_LINE:], message=message)
        elif message.role == "assistant" and text:
            lines.append(Line("agent", text, message))
    return lines


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _records(value: Any, depth: int) -> Iterator[Record]:
    if isinstance(value, dict):
        fields = {key: each for key, each in value.items() if not isinstance(each, dict | list)}
        if fields:
            yield fields
        value = list(value.values())
    if isinstance(value, list) and depth < 4:
        for each in value[:_MOST_RECORDS]:
            yield from _records(each, depth + 1)
