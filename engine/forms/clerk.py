"""The clerk stands between a session and its chat model, and keeps the tools' forms.

What it does depends on how far the model can be left to itself:

| The model | Who chooses the tool and its values | What the clerk enforces |
|---|---|---|
| An endpoint or a plugin | The model | Consent |
| Embedded, with a tool format | The model | Also a source for each value, and no false claim |
| Embedded, with none | The forms (`planning.py`) | The same |

In every case the reply is a `Move`, and a call reaches the client only through `moves.release`.
"""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Protocol, runtime_checkable

from antiphon.engine.compute import Due
from antiphon.engine.forms import (
    answers,
    checking,
    filling,
    informing,
    planning,
    progress,
    requests,
    wording,
)
from antiphon.engine.forms.claims import Standing
from antiphon.engine.forms.moves import Move
from antiphon.engine.forms.reader.reading import Reader
from antiphon.engine.forms.slots import Form, Shape, forms_of
from antiphon.engine.forms.speech_filter import SpeechFilter
from antiphon.engine.forms.transcript import Notes, Transcript, parsed_arguments
from antiphon.engine.language.lexicon import lexicon_for
from antiphon.engine.llm.base import (
    Chat,
    ChatModel,
    ChatPart,
    ChatRequest,
    PromptLimit,
    Suggester,
    Tool,
    ToolCall,
    Usage,
)

Parts = AsyncGenerator[ChatPart]

_MOST_PROPOSALS = 8
_MOST_READ_AHEAD = 6
"""With more tools than this, a form is filled in only once it is asked for."""


@runtime_checkable
class Embedded(Protocol):
    """A chat model that runs in this process."""

    @property
    def has_tool_format(self) -> bool: ...


@dataclass(frozen=True)
class Clerk:
    """A `ChatModel` around another."""

    model: ChatModel
    reader: Reader
    zone: tzinfo | None = None
    """None stands for this machine's."""

    @property
    def supports_tools(self) -> bool:
        return self.model.supports_tools

    @property
    def leads(self) -> bool:
        """Whether the forms choose the tool calls, and not the model."""
        return isinstance(self.model, Embedded) and not self.model.has_tool_format

    def check_fits(self, request: ChatRequest) -> None:
        forms_of(request.tools)
        if isinstance(self.model, PromptLimit):
            self.model.check_fits(request)

    def open(self) -> "ClerkChat":
        return ClerkChat(self, self.model.open())


class ClerkChat:
    """Every decision comes from the request's history. What is kept here only saves work."""

    def __init__(self, clerk: Clerk, chat: Chat) -> None:
        self._chat = chat
        self._zone = clerk.zone
        self._embedded = isinstance(clerk.model, Embedded)
        self._leads = clerk.leads
        self._notes = Notes(clerk.reader)
        self._informer = informing.Informer()
        self._tools: tuple[Tool, ...] = ()
        self._forms: dict[str, Form] = {}
        self._proposals: dict[str, ToolCall] = {}
        """The call behind each recent read-back, by its text."""

    async def prepare(self, request: ChatRequest, due: Due) -> str | None:
        call = self._transcript(request, due)
        if self._leads and call.speaker_at(call.latest) != "caller":
            for form in call.allowed[:_MOST_READ_AHEAD]:
                await call.needs_consent(form)
                await filling.fill(call, form)
            await requests.open_request(call)
        return await self._chat.prepare(await self._with_passages(call), due)

    async def completeness(self, request: ChatRequest, due: Due) -> float | None:
        return await self._chat.completeness(self._for_model(self._transcript(request, due)), due)

    async def generate(self, request: ChatRequest, due: Due) -> Parts:
        call = self._transcript(request, due)
        if request.aside:
            parts = self._aside(call)
        elif self._embedded or request.thinker or any(tool.confirm for tool in request.tools):
            parts = self._reply(call)
        else:
            parts = self._chat.generate(await informing.with_passages(request, due), due)
        async with aclosing(parts):
            async for part in parts:
                yield part

    async def _aside(self, call: Transcript) -> Parts:
        """A reply outside the conversation can get no consent, and can ask nobody for a value."""
        usable = tuple(tool for tool in call.request.tools if not tool.confirm)
        call = replace(call, request=replace(call.request, tools=usable))
        if self._leads and call.allowed and (calls := (await self._first_move(call)).calls):
            for made in calls:
                yield made
            yield Usage()
            return
        async with aclosing(self._chat.generate(call.request, call.due)) as parts:
            async for written in parts:
                yield written

    def _transcript(self, request: ChatRequest, due: Due) -> Transcript:
        if request.tools is not self._tools:
            self._forms = forms_of(request.tools)
            self._tools = request.tools
        now = datetime.now(self._zone)
        return Transcript(request, self._forms, now, self._notes, due, self._embedded)

    def _for_model(self, call: Transcript) -> ChatRequest:
        """A model that the forms lead sees past calls' values as they are said.

        It does not see the server's "Shall I go ahead?", which it would copy after the booking.
        """
        request = call.request
        if not (self._leads and request.tools):
            return request
        go_ahead = f" {lexicon_for(call.language).go_ahead}"
        messages = (
            replace(
                each,
                text=each.text.removesuffix(go_ahead),
                calls=tuple(_as_spoken(call, made) for made in each.calls),
            )
            if each.role == "assistant"
            else each
            for each in request.messages
        )
        choice = "auto" if request.must_call else request.tool_choice
        return replace(request, messages=tuple(messages), tool_choice=choice)

    def _reads_passages_aloud(self, call: Transcript) -> bool:
        return self._leads and call.language == "en"

    async def _with_passages(self, call: Transcript) -> ChatRequest:
        request = self._for_model(call)
        if self._reads_passages_aloud(call):
            return request
        return await informing.with_passages(request, call.due)

    async def _first_move(self, call: Transcript) -> Move:
        if call.request.opening:
            return planning.TALK
        if answer := await informing.thinkers_answer(call):
            return answer
        if self._leads:
            return await self._lead(call)
        if agreed := await planning.on_remembered_consent(call, self._proposals):
            return agreed
        if not self._embedded or call.speaker_at(call.latest) != "caller":
            return planning.TALK
        number = await answers.repeated(call, call.lines[call.latest], None, {})
        return Move(say=number) if number else planning.TALK

    async def _lead(self, whole: Transcript) -> Move:
        informs = self._reads_passages_aloud(whole)
        call = self._informer.for_forms(whole) if informs else whole
        move = await planning.plan(call, self._proposals)
        if informs and (answer := await self._informer.answer(call, move)):
            return answer
        if isinstance(self._chat, Suggester) and await checking.wants_suggestion(call, move):
            suggested = await self._chat.suggest(self._for_model(whole), call.due)
            return await checking.taken_up(call, suggested) or move
        return move

    async def _reply(self, call: Transcript) -> Parts:
        move = await self._first_move(call)
        usage = Usage()
        written: list[ToolCall] = []
        said = ""
        model_chooses = bool(move.write) or (move.talk and not self._leads)
        if call.forms and not model_chooses:
            yield await progress.of_move(call, move, self._leads)
        if move.talk or move.write:
            async with aclosing(self._from_model(call, move)) as parts:
                async for part in parts:
                    if isinstance(part, ToolCall):
                        written.append(part)
                    elif isinstance(part, Usage):
                        usage = part
                    elif isinstance(part, str) and part:
                        said = part
                        yield part
        if model_chooses:
            move = await checking.review(call, written)
            if call.forms:
                yield await progress.of_move(call, move, self._leads)
        if move.proposal:
            self._proposals[move.say] = move.proposal
            if len(self._proposals) > _MOST_PROPOSALS:
                del self._proposals[next(iter(self._proposals))]
        if move.say and not said.endswith(move.say):
            yield (" " if said[-1:].strip() else "") + move.say
        for made in move.calls:
            yield made
        yield usage

    async def _from_model(self, call: Transcript, move: Move) -> Parts:
        request = await self._with_passages(call)
        if move.write:
            request = replace(request, tool_choice=move.write.name)
        speech = None
        if self._embedded and call.language == "en":
            speech = SpeechFilter(await Standing.of(call), move.say.endswith("?"))
        async with aclosing(self._chat.generate(request, call.due)) as parts:
            async for part in parts:
                if speech:
                    is_text = isinstance(part, str)
                    yield await speech.push(part if isinstance(part, str) else "", not is_text)
                    # A model with a tool format may follow its claim with the call itself.
                    if speech.stopped and self._leads:
                        return
                if not (speech and isinstance(part, str)):
                    yield part


def _as_spoken(call: Transcript, made: ToolCall) -> ToolCall:
    """Shown "14:15", a small model may tell the caller "14 hours"."""
    slots = call.forms[made.name].slots if made.name in call.forms else ()
    arguments = parsed_arguments(made)
    for slot in slots:
        if slot.shape in (Shape.DATE, Shape.TIME) and slot.name in arguments and not slot.part:
            arguments[slot.name] = wording.spoken(slot, arguments[slot.name], call.today)
    return replace(made, arguments=json.dumps(arguments, ensure_ascii=False))
