"""One conversation with an embedded model: writes its speech, and any call that is demanded."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field

from antiphon.engine.compute import Due
from antiphon.engine.compute.load import Shedding, shedding
from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import ChatRequest, Message, ToolCall, Usage
from antiphon.engine.llm.embedded import guessing
from antiphon.engine.llm.embedded.call_writer import CallWriter
from antiphon.engine.llm.embedded.completeness import Completeness
from antiphon.engine.llm.embedded.context import Context, Prompts
from antiphon.engine.llm.embedded.framing import CALL_MARK, ToolStyle
from antiphon.engine.llm.embedded.kv_cache import KvCache, Reader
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
        call_writer: CallWriter,
        temperature: float | None,
    ) -> None:
        self._prompts = prompts
        self._template = prompts.template
        self._reader = reader
        self._context = context
        self._completeness = completeness
        self._call_writer = call_writer
        self._temperature = temperature
        self._draft = _Draft()

    async def prepare(self, request: ChatRequest, due: Due) -> None:
        await self._completeness.read_ahead(request, due)
        request = self._context.fitted(request)
        await self._context.read_ahead(request, due)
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
        async for _ in self._decode(request, reply, due):
            pass

    def _opening(self, request: ChatRequest, prompt: list[int]) -> list[int]:
        """A guess at how the reply to `request` begins."""
        draft = self._draft
        if request.opening or draft.after != request.messages[:-1]:
            return []
        if draft.heard == _last_text(request):
            return list(draft.tokens)
        return guessing.carried_on(draft.tokens, self._template.encode(draft.heard[-80:]), prompt)

    async def suggest(self, request: ChatRequest, due: Due) -> ToolCall | None:
        """The call with which the adapted model would answer the caller, if it would make one."""
        if self._prompts.style is not ToolStyle.ADAPTED:
            return None
        request = self._context.fitted(request)
        prompt, cache = self._prompts.for_reply(request), self._context.cache
        mark = self._template.encode(CALL_MARK)
        logits = await cache.read(prompt, due, self._opening(request, prompt))
        if softmax(logits)[mark[0]] < _CALL_ABOVE:
            return None
        room = self._prompts.context - len(prompt) - len(mark)
        return (
            await self._call_writer.write(cache, prompt + mark, request.allowed_tools, room, due)
        ).call

    async def generate(
        self, request: ChatRequest, due: Due
    ) -> AsyncGenerator[str | ToolCall | Usage]:
        request = self._context.fitted(request)
        prompt = self._prompts.for_reply(request)
        room = self._prompts.context - len(prompt)
        reply = _Progress(self._context.cache, prompt, min(request.max_tokens or room, room))
        cached = reply.cache.shared_with(prompt)
        if request.must_call:
            adapted = self._prompts.style is ToolStyle.ADAPTED
            opening, middle = (CALL_MARK, "") if adapted else (_FORCED_OPENING, _FORCED_MIDDLE)
            start = prompt + self._template.encode(opening)
            written = await self._call_writer.write(
                reply.cache, start, request.allowed_tools, reply.limit, due, middle
            )
            if written.call:
                yield written.call
            yield Usage(len(prompt), written.tokens, cached, hit_limit=not written.call)
            return
        async with aclosing(self._speak(request, reply, due)) as parts:
            async for part in parts:
                yield part
        count = len(reply.written)
        yield Usage(len(prompt), count, cached, hit_limit=count >= reply.limit)

    async def _speak(
        self, request: ChatRequest, reply: _Progress, due: Due
    ) -> AsyncGenerator[str | ToolCall]:
        """The text, and then any calls that the model wrote in its template's own format."""
        markup = ToolMarkup(request.tools if self._prompts.style is ToolStyle.TEMPLATE else ())
        unopened = self._template.decode(reply.prompt[-4:]).rstrip().endswith(OPENING_TAG)
        reasoning = ReasoningFilter(unopened, under_way=bool(request.opening))
        async with aclosing(self._decode(request, reply, due)) as pieces:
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
        self, request: ChatRequest, reply: _Progress, due: Due
    ) -> AsyncGenerator[str]:
        template = self._template
        adapted = self._prompts.style is ToolStyle.ADAPTED
        temperature = self._temperature if request.temperature is None else request.temperature
        # Only the adapted model sees its tools' names, and yet writes no call in this stream.
        names = [tool.name for tool in request.tools] if adapted else []
        sampler = Sampler(template, temperature, _last_reply(request), adapted, names)
        written = reply.written
        opening = self._opening(request, reply.prompt)
        shown = 0
        while len(written) < reply.limit:
            guess = guessing.next_tokens(reply.prompt, written, opening)
            logits = await reply.cache.read(reply.prompt + written, due, guess)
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


def _last_text(request: ChatRequest) -> str:
    return request.messages[-1].text if request.messages else ""


def _last_reply(request: ChatRequest) -> str:
    if request.opening:
        return ""
    return next((m.text for m in reversed(request.messages) if m.role == "assistant"), "")
