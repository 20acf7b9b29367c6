"""One conversation with an embedded model: writes its replies and its tool calls."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from antiphon.engine.compute import Due
from antiphon.engine.compute.load import Shedding, shedding
from antiphon.engine.compute.priority import speculatively
from antiphon.engine.errors import StageError
from antiphon.engine.llm.base import ChatRequest, Message, ToolCall, Usage
from antiphon.engine.llm.embedded import speculation
from antiphon.engine.llm.embedded.completeness import Completeness
from antiphon.engine.llm.embedded.context import ContextWindow, Prompt, Prompts
from antiphon.engine.llm.embedded.framing import CALL_MARK, ToolStyle
from antiphon.engine.llm.embedded.runner import ModelRunner
from antiphon.engine.llm.embedded.sampler import Sampler
from antiphon.engine.llm.embedded.tool_call_writer import ToolCallWriter
from antiphon.engine.llm.reasoning import OPENING_TAG, ReasoningFilter
from antiphon.engine.llm.tool_markup import ToolMarkup

_CALL_ABOVE = 0.5
"""The adapted model suggests a tool call if CALL_MARK is at least this likely to come next."""
# When `tool_choice` demands a call, a model with no adapter is made to fill in this common format.
_FORCED_START = '<tool_call>\n{"name": "'
_FORCED_MIDDLE = '", "arguments":'


class _LastReply(NamedTuple):
    """The first tokens of the latest reply, real or speculative. They are the next one's guess."""

    after: tuple[Message, ...] | None = None
    """The history before the turn that it answers."""
    heard: str = ""
    """The caller's words in that turn."""
    tokens: tuple[int, ...] = ()


@dataclass
class EmbeddedChat:
    runner: ModelRunner
    prompts: Prompts
    context: ContextWindow
    scorer: Completeness
    writer: ToolCallWriter
    temperature: float | None
    _last: _LastReply = field(default_factory=_LastReply)

    async def prepare(self, request: ChatRequest, due: Due) -> str | None:
        await self.scorer.prefill(request, due)
        prompt = await self.context.fit(request)
        await self.context.prefill(prompt, due)
        if self._worth_speculating(prompt.request) and shedding() < Shedding.SPECULATION:
            # Nobody hears this reply. Its first tokens become the guess for the real one.
            limit = min(speculation.FIRST_TOKENS, self._room(prompt))
            return "".join([text async for text in self._decode(prompt, [], limit, speculatively)])
        return None

    async def completeness(self, request: ChatRequest, due: Due) -> float | None:
        """Scores the pause. A reply is likely next, so the same pass prefills its prompt."""
        fitted, tokens, cache = prompt = await self.context.fit(request)
        scoring = self.scorer.of(request, due)
        if not (self._worth_speculating(fitted) and cache.lacks(tokens) <= self.runner.piece):
            return await scoring
        prefill = cache.logits_after(tokens, due, self._expected_start(prompt))
        score, _ = await asyncio.gather(scoring, prefill)
        return score

    async def suggest(self, request: ChatRequest, due: Due) -> ToolCall | None:
        """The tool call with which the adapted model would answer, if it would make one."""
        if self.prompts.style is not ToolStyle.ADAPTED:
            return None
        request, tokens, cache = prompt = await self.context.fit(request)
        mark = self.prompts.template.encode(CALL_MARK)
        guess = self._expected_start(prompt)
        chance = await cache.choose_after(tokens, lambda s: s.chance_of(mark[:1]), due, guess)
        if chance < _CALL_ABOVE:
            return None
        tools, room = request.allowed_tools, self._room(prompt) - len(mark)
        call, _ = await self.writer.write(cache, tokens + mark, tools, room, due)
        return call

    async def generate(
        self, request: ChatRequest, due: Due
    ) -> AsyncGenerator[str | ToolCall | Usage]:
        """Yields the text, and then any tool calls that the model wrote in its own format."""
        request, tokens, cache = prompt = await self.context.fit(request)
        limit = min(request.max_tokens or self._room(prompt), self._room(prompt))
        cached = cache.shared_with(tokens)
        if request.must_call:
            adapted = self.prompts.style is ToolStyle.ADAPTED
            mark, middle = (CALL_MARK, "") if adapted else (_FORCED_START, _FORCED_MIDDLE)
            start = tokens + self.prompts.template.encode(mark)
            tools = request.allowed_tools
            call, count = await self.writer.write(cache, start, tools, limit, due, middle)
            if call:
                yield call
            yield Usage(len(tokens), count, cached, hit_limit=not call)
            return
        markup = ToolMarkup(request.tools if self.prompts.style is ToolStyle.TEMPLATE else ())
        unopened = self.prompts.template.decode(tokens[-4:]).rstrip().endswith(OPENING_TAG)
        reasoning = ReasoningFilter(unopened, under_way=bool(request.opening))
        written: list[int] = []
        async with aclosing(self._decode(prompt, written, limit, due)) as pieces:
            async for text in pieces:
                if speech := markup.push(reasoning.push(text)):
                    yield speech
        if speech := markup.push(reasoning.finish()):
            yield speech
        allowed = {tool.name for tool in request.allowed_tools}
        for part in markup.finish():
            if isinstance(part, str) or part.name in allowed:
                yield part
        if markup.broken and len(written) < limit:
            raise StageError("the model wrote a tool call that cannot be read")
        yield Usage(len(tokens), len(written), cached, hit_limit=len(written) >= limit)

    async def _decode(
        self, prompt: Prompt, written: list[int], limit: int, due: Due
    ) -> AsyncGenerator[str]:
        """Samples up to `limit` tokens into `written`, and yields their text."""
        request, tokens, cache = prompt
        template = self.prompts.template
        adapted = self.prompts.style is ToolStyle.ADAPTED
        temperature = self.temperature if request.temperature is None else request.temperature
        # The adapted model sees its tools' names but may call none here, so it might say one aloud.
        names = [tool.name for tool in request.tools] if adapted else []
        sampler = Sampler(template, temperature, _last_reply(request), adapted, names)
        expected = self._expected_start(prompt)
        can_speculate = self.runner.runtime.can_speculate
        shown = 0
        while len(written) < limit:
            guess = speculation.next_tokens(tokens, written, expected) if can_speculate else []
            choose = partial(sampler.choose, written=written)
            token = await cache.choose_after(tokens + written, choose, due, guess)
            if token in template.stop_tokens:
                return
            written.append(token)
            if len(written) <= speculation.FIRST_TOKENS:
                known = expected if written == expected[: len(written)] else written
                self._last = _LastReply(request.messages[:-1], _last_text(request), tuple(known))
            # A token's text depends on the one before it, which decides a leading space or holds
            # half a character. So both are decoded, and the earlier one's text is taken off.
            lead = (tokens[-1:] + written)[shown:]
            text = template.decode(lead)[len(template.decode(lead[:1])) :]
            if not text.endswith("\ufffd"):
                shown = len(written)
                yield text

    def _expected_start(self, prompt: Prompt) -> list[int]:
        """A guess at the reply's first tokens, from the last reply to the same turn."""
        request, tokens, _ = prompt
        last = self._last
        if request.opening or last.after != request.messages[:-1]:
            return []
        if last.heard == _last_text(request):
            return list(last.tokens)
        return speculation.carried_on(
            last.tokens, self.prompts.template.encode(last.heard[-80:]), tokens
        )

    def _worth_speculating(self, request: ChatRequest) -> bool:
        callers_turn = [message.role for message in request.messages[-1:]] == ["user"]
        return self.runner.runtime.can_speculate and callers_turn and not request.must_call

    def _room(self, prompt: Prompt) -> int:
        return self.prompts.context - len(prompt.tokens)


def _last_text(request: ChatRequest) -> str:
    return request.messages[-1].text if request.messages else ""


def _last_reply(request: ChatRequest) -> str:
    if request.opening:
        return ""
    return next((m.text for m in reversed(request.messages) if m.role == "assistant"), "")
