"""A chat model that runs in this process, with one KV cache for each conversation."""

from collections.abc import AsyncGenerator
from dataclasses import replace

from antiphon.engine.compute import Compute, Due, at_once
from antiphon.engine.llm import window
from antiphon.engine.llm.base import ChatRequest, ToolCall, Usage
from antiphon.engine.llm.embedded.completeness import Completeness, prompt_for
from antiphon.engine.llm.embedded.examples import EXAMPLES
from antiphon.engine.llm.embedded.kv_cache import KvCache, Runtime
from antiphon.engine.llm.embedded.sampler import Sampler
from antiphon.engine.llm.embedded.template import ChatTemplate
from antiphon.engine.llm.tool_markup import ToolMarkup
from antiphon.engine.settings import DEFAULT_INSTRUCTIONS

# Shares of the context. Past _TIDY_ABOVE a shorter history is prefilled in the background, so it
# is ready before a prompt reaches _PROMPT_LIMIT, above which a reply would have no room.
_TIDY_TO, _TIDY_ABOVE, _PROMPT_LIMIT = 0.35, 0.6, 0.8
_SMALLEST_CONTEXT_FOR_EXAMPLES = 1024
_LONGEST_TOKENS = 6
"""Characters in a token, on average, in the wordiest of ordinary text."""


class EmbeddedModel:
    def __init__(
        self, runtime: Runtime, template: ChatTemplate, compute: Compute, piece: int = 24
    ) -> None:
        self.template, self.context = template, runtime.context
        self.supports_tools = template.supports_tools
        self._runtime, self._compute, self._piece = runtime, compute, piece
        self._preamble = KvCache(runtime, compute, piece)
        self._scoring_preamble = KvCache(runtime, compute, piece)

    async def warm_up(self, instructions: str) -> None:
        """Reads the server's own instructions once for all. No caller's text is ever shared."""
        prompt = self.for_open_turn(ChatRequest(instructions))
        await self._preamble.read(prompt[: self.context], at_once)
        await self._scoring_preamble.read(prompt_for(self.template, ""), at_once)

    def new_cache(self) -> KvCache:
        return KvCache(self._runtime, self._compute, self._piece, self._preamble)

    def new_completeness(self) -> Completeness:
        cache = KvCache(self._runtime, self._compute, self._piece, self._scoring_preamble)
        return Completeness(self.template, cache)

    def open(self) -> "EmbeddedChat":
        return EmbeddedChat(self)

    def for_reply(self, request: ChatRequest) -> list[int]:
        return self.template.for_reply(self._with_examples(request))

    def for_open_turn(self, request: ChatRequest) -> list[int]:
        return self.template.for_open_turn(self._with_examples(request))

    def _with_examples(self, request: ChatRequest) -> ChatRequest:
        plain = request.instructions == DEFAULT_INSTRUCTIONS and not _last_reply(request)
        fits = self.context >= _SMALLEST_CONTEXT_FOR_EXAMPLES
        if not (plain and fits) or (request.tools and self.supports_tools):
            return request
        return replace(request, messages=EXAMPLES + request.messages)


class EmbeddedChat:
    def __init__(self, model: EmbeddedModel) -> None:
        self._model, self._template = model, model.template
        self._cache = model.new_cache()
        self._completeness = model.new_completeness()
        self._first_key: str | None = None
        self._successor: tuple[str | None, KvCache] | None = None

    async def prepare(self, request: ChatRequest, due: Due) -> None:
        await self._completeness.read_ahead(request, due)
        request = self._fitted(request)
        prompt = self._model.for_open_turn(request)
        await self._cache.include(prompt, due)
        if self._successor is None and len(prompt) > self._share(_TIDY_ABOVE):
            key = window.first_key_within(request, self._share(_TIDY_TO), self._measure)
            if window.starting_at(request, key) != request:
                self._successor = key, self._model.new_cache()
        if successor := self._successor:
            shorter = window.starting_at(request, successor[0])
            await successor[1].include(self._model.for_open_turn(shorter), due)
            if self._successor is successor:
                self._adopt_successor()

    async def completeness(self, request: ChatRequest, due: Due) -> float | None:
        return await self._completeness.of(request, due)

    async def generate(
        self, request: ChatRequest, due: Due
    ) -> AsyncGenerator[str | ToolCall | Usage]:
        prompt = self._model.for_reply(self._fitted(request))
        cache, cached = self._cache, self._cache.shared_with(prompt)
        limit = min(request.max_tokens or self._model.context, self._model.context - len(prompt))
        offered = self._model.supports_tools and request.tool_choice != "none"
        markup = ToolMarkup({tool.name for tool in request.tools} if offered else ())
        written: list[int] = []
        shown = 0
        sampler = Sampler(
            self._template, request.temperature, "" if request.opening else _last_reply(request)
        )
        while len(written) < limit:
            logits = await cache.read(prompt + written, due)
            token = sampler.choose(logits, written)
            if token in self._template.stop_tokens:
                break
            written.append(token)
            # Decoded after one earlier token, since spaces and split characters depend on it.
            lead = (prompt[-1:] + written)[shown:]
            text = self._template.decode(lead)[len(self._template.decode(lead[:1])) :]
            if not text.endswith("\ufffd"):
                shown = len(written)
                if speech := markup.push(text):
                    yield speech
        for part in markup.finish():
            yield part
        yield Usage(len(prompt), len(written), cached, hit_limit=len(written) >= limit)

    def _fitted(self, request: ChatRequest) -> ChatRequest:
        budget = self._share(_PROMPT_LIMIT)
        kept = window.starting_at(request, self._first_key)
        if self._measure(kept) <= budget:
            return kept
        if self._successor:
            self._adopt_successor()
            return self._fitted(request)
        self._first_key = window.first_key_within(kept, self._share(_TIDY_TO), self._measure)
        return window.squeezed(window.starting_at(kept, self._first_key), budget, self._measure)

    def _adopt_successor(self) -> None:
        assert self._successor
        (self._first_key, self._cache), self._successor = self._successor, None

    def _measure(self, request: ChatRequest) -> int:
        # Tokenizing holds up the event loop, so what plainly cannot fit is only estimated.
        at_least = window.characters(request) // _LONGEST_TOKENS
        return at_least if at_least > self._model.context else len(self._model.for_reply(request))

    def _share(self, share: float) -> int:
        return int(self._model.context * share)


def _last_reply(request: ChatRequest) -> str:
    return next((m.text for m in reversed(request.messages) if m.role == "assistant"), "")
