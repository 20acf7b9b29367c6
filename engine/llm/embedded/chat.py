"""One conversation with an embedded model: decides between speech and a call, and writes it."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field

import numpy as np

from antiphon.engine.compute import Due
from antiphon.engine.compute.load import Shedding, shedding
from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import ChatRequest, Message, Tool, ToolCall, Usage
from antiphon.engine.llm.embedded import guessing, tool_choice
from antiphon.engine.llm.embedded.call_writer import CallWriter
from antiphon.engine.llm.embedded.completeness import Completeness
from antiphon.engine.llm.embedded.context import Context, Prompts
from antiphon.engine.llm.embedded.framing import CALL_MARK, ToolStyle
from antiphon.engine.llm.embedded.kv_cache import KvCache, Reader
from antiphon.engine.llm.embedded.numbers import with_numbers_as_said
from antiphon.engine.llm.embedded.sampler import Sampler
from antiphon.engine.llm.reasoning import OPENING_TAG, ReasoningFilter
from antiphon.engine.llm.tool_markup import ToolMarkup
from antiphon.engine.runtime.logits import softmax
from antiphon.engine.runtime.urgency import GUESSES_AFTER_S

_CALL_ABOVE = 0.5
"""How sure the adapted model must be of CALL_MARK."""
# A model that was trained on any tool format can fill in this one.
_FORCED_OPENING = '<tool_call>\n{"name": "'
_FORCED_MIDDLE = '", "arguments":'


@dataclass
class _Progress:
    """How far one reply has got."""

    cache: KvCache
    prompt: list[int]
    limit: int
    written: list[int] = field(default_factory=list)
    opened_call: bool = False


@dataclass(frozen=True)
class _Draft:
    """How the latest reply began, whether it was heard or only guessed at."""

    after: tuple[Message, ...] | None = None
    """The history before the turn that it answers."""
    heard: str = ""
    """That turn's words."""
    tokens: tuple[int, ...] = ()


class EmbeddedChat:
    def __init__(
        self,
        prompts: Prompts,
        reader: Reader,
        context: Context,
        completeness: Completeness,
        choice_cache: KvCache,
        call_writer: CallWriter,
        temperature: float | None,
    ) -> None:
        self._prompts = prompts
        self._template = prompts.template
        self._reader = reader
        self._context = context
        self._completeness = completeness
        self._choice_cache = choice_cache
        self._call_writer = call_writer
        self._temperature = temperature
        self._draft = _Draft()

    async def prepare(self, request: ChatRequest, due: Due) -> None:
        await self._completeness.read_ahead(request, due)
        request = self._context.fitted(request)
        await self._context.read_ahead(request, due)
        if request.allowed_tools:
            await self._call_writer.warm_up()
            if self._prompts.style is ToolStyle.ASKED:
                question = self._template.for_open_turn(tool_choice.question(request))
                await self._choice_cache.include(question, due)
        if self._answers_caller(request) and shedding() < Shedding.GUESSES:
            await self._write_ahead(request, lambda: due() + GUESSES_AFTER_S)

    async def completeness(self, request: ChatRequest, due: Due) -> float | None:
        """A reply is likely to be wanted next, so its prompt goes into the same pass."""
        fitted = self._context.fitted(request)
        prompt = self._prompts.for_reply(fitted)
        cache = self._context.cache
        scoring = self._completeness.of(request, due)
        if not (self._answers_caller(fitted) and cache.lacks(prompt) <= self._reader.piece):
            return await scoring
        opening = self._opening(fitted, prompt)
        score, _ = await asyncio.gather(scoring, cache.read(prompt, due, opening))
        return score

    def _answers_caller(self, request: ChatRequest) -> bool:
        callers_turn = [message.role for message in request.messages[-1:]] == ["user"]
        return self._reader.checks_guesses and callers_turn and not request.must_call

    async def _write_ahead(self, request: ChatRequest, due: Due) -> None:
        """Drafts the opening of a reply to the words so far, to serve as the real one's guess."""
        prompt = self._prompts.for_reply(request)
        limit = min(guessing.OPENING_TOKENS, self._prompts.context - len(prompt))
        reply = _Progress(self._context.cache, prompt, limit)
        async for _ in self._decode(request, reply, bool(request.allowed_tools), due):
            pass

    def _opening(self, request: ChatRequest, prompt: list[int]) -> list[int]:
        """A guess at how the reply to `request` begins."""
        draft = self._draft
        if request.opening or draft.after != request.messages[:-1]:
            return []
        if draft.heard == _last_text(request):
            return list(draft.tokens)
        return guessing.carried_on(draft.tokens, self._template.encode(draft.heard[-80:]), prompt)

    async def generate(
        self, request: ChatRequest, due: Due
    ) -> AsyncGenerator[str | ToolCall | Usage]:
        request = self._context.fitted(request)
        prompt = self._prompts.for_reply(request)
        room = self._prompts.context - len(prompt)
        reply = _Progress(self._context.cache, prompt, min(request.max_tokens or room, room))
        cached = reply.cache.shared_with(prompt)
        tools = _callable_tools(request)
        if not (request.must_call or await self._chooses_tool(request, tools, due)):
            async with aclosing(self._speak(request, reply, tools, due)) as parts:
                async for part in parts:
                    yield part
            if not reply.opened_call:
                count = len(reply.written)
                yield Usage(len(prompt), count, cached, hit_limit=count >= reply.limit)
                return
        cache, start, between = self._call_site(request, reply)
        limit = reply.limit - len(reply.written)
        written = await self._call_writer.write(cache, start, tools, limit, due, between)
        if written.call:
            yield with_numbers_as_said(written.call, request)
        yield Usage(len(prompt), len(reply.written) + written.tokens, cached, not written.call)

    async def _chooses_tool(self, request: ChatRequest, tools: list[Tool], due: Due) -> bool:
        callers_turn = [message.role for message in request.messages[-1:]] == ["user"]
        if not (self._prompts.style is ToolStyle.ASKED and tools and callers_turn):
            return False
        question = self._template.for_reply(tool_choice.question(request))
        logits = await self._choice_cache.read(question, due)
        return tool_choice.wants_call(logits, self._template, tools)

    def _call_site(self, request: ChatRequest, reply: _Progress) -> tuple[KvCache, list[int], str]:
        """Where a call is written: the cache, the tokens before the name, and the text after it."""
        if self._prompts.style is ToolStyle.ASKED:
            return self._choice_cache, self._template.for_reply(tool_choice.question(request)), ""
        so_far = reply.prompt + reply.written
        if self._prompts.style is ToolStyle.ADAPTED:
            return reply.cache, so_far + self._template.encode(CALL_MARK), ""
        return reply.cache, so_far + self._template.encode(_FORCED_OPENING), _FORCED_MIDDLE

    async def _speak(
        self, request: ChatRequest, reply: _Progress, tools: list[Tool], due: Due
    ) -> AsyncGenerator[str | ToolCall]:
        """The text, and then any calls that the model wrote in its template's own format."""
        markup = ToolMarkup(request.tools if self._prompts.style is ToolStyle.TEMPLATE else ())
        unopened = self._template.decode(reply.prompt[-4:]).rstrip().endswith(OPENING_TAG)
        reasoning = ReasoningFilter(unopened, under_way=bool(request.opening))
        async with aclosing(self._decode(request, reply, bool(tools), due)) as pieces:
            async for text in pieces:
                if speech := markup.push(reasoning.push(text)):
                    yield speech
        if speech := markup.push(reasoning.finish()):
            yield speech
        allowed = {tool.name for tool in request.allowed_tools}
        for part in markup.finish():
            if isinstance(part, str) or part.name in allowed:
                yield part
        if markup.broken and len(reply.written) < reply.limit:
            raise StageError("the model wrote a tool call that cannot be read")

    async def _decode(
        self, request: ChatRequest, reply: _Progress, may_call: bool, due: Due
    ) -> AsyncGenerator[str]:
        template = self._template
        adapted = self._prompts.style is ToolStyle.ADAPTED
        temperature = self._temperature if request.temperature is None else request.temperature
        # Only the adapted model sees its tools' names, and yet writes no call in this stream.
        names = [tool.name for tool in request.tools] if adapted else []
        sampler = Sampler(template, temperature, _last_reply(request), adapted, names)
        mark = template.encode(CALL_MARK)[0]
        written = reply.written
        opening = self._opening(request, reply.prompt)
        shown = 0
        while len(written) < reply.limit:
            guess = guessing.next_tokens(reply.prompt, written, opening)
            logits = await reply.cache.read(reply.prompt + written, due, guess)
            if adapted and template.decode((written or reply.prompt)[-1:]).endswith("\n"):
                if may_call and softmax(logits)[mark] > _CALL_ABOVE:
                    reply.opened_call = True
                    return
                logits = logits.copy()
                logits[mark] = np.min(logits)
            token = sampler.choose(logits, written)
            if token in template.stop_tokens:
                return
            written.append(token)
            if len(written) <= guessing.OPENING_TOKENS:
                known = opening if written == opening[: len(written)] else written
                self._draft = _Draft(request.messages[:-1], _last_text(request), tuple(known))
            # Decoded after one earlier token, since spaces and split characters depend on it.
            lead = (reply.prompt[-1:] + written)[shown:]
            text = template.decode(lead)[len(template.decode(lead[:1])) :]
            if not text.endswith("\ufffd"):
                shown = len(written)
                yield text


def _callable_tools(request: ChatRequest) -> list[Tool]:
    """A small model that has just been given a result is not let call that tool again at once."""
    just_called: set[str] = set()
    for message in reversed(request.messages):
        if message.role == "user" or request.must_call:
            break
        just_called.update(call.name for call in message.calls)
    return [tool for tool in request.allowed_tools if tool.name not in just_called]


def _last_text(request: ChatRequest) -> str:
    return request.messages[-1].text if request.messages else ""


def _last_reply(request: ChatRequest) -> str:
    if request.opening:
        return ""
    return next((m.text for m in reversed(request.messages) if m.role == "assistant"), "")
