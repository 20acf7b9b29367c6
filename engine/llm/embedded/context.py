"""Keeps one conversation within the model's context, and its KV cache ready for the next reply."""

from collections.abc import Callable
from dataclasses import dataclass

from antiphon.engine.compute import Due
from antiphon.engine.llm import window
from antiphon.engine.llm.base import ChatRequest
from antiphon.engine.llm.embedded.framing import ToolStyle, framed
from antiphon.engine.llm.embedded.kv_cache import KvCache
from antiphon.engine.llm.embedded.preambles import Preambles
from antiphon.engine.llm.embedded.template import ChatTemplate

_PROMPT_LIMIT = 0.8
"""The share of the context above which a prompt would leave its reply no room."""
# Shares of what the instructions leave of that. Past _TIDY_ABOVE a shorter history is prefilled in
# the background, so that it is ready before the limit is reached.
_TIDY_TO = 0.35
_TIDY_ABOVE = 0.72
_LONGEST_TOKENS = 6
"""Characters in a token, on average, in the wordiest of ordinary text."""


@dataclass(frozen=True)
class Prompts:
    """Turns requests into tokens for one model."""

    template: ChatTemplate
    style: ToolStyle
    context: int

    def for_reply(self, request: ChatRequest) -> list[int]:
        return self.template.for_reply(framed(request, self.style))

    def for_open_turn(self, request: ChatRequest) -> list[int]:
        return self.template.for_open_turn(framed(request, self.style, for_reply=False))

    def measure(self, request: ChatRequest) -> int:
        # Tokenizing holds up the event loop, so what plainly cannot fit is only estimated.
        at_least = sum(map(len, window.texts(request))) // _LONGEST_TOKENS
        return at_least if at_least > self.context else len(self.for_reply(request))


@dataclass(frozen=True)
class _Successor:
    """A shorter history that is being read, to take over when it is ready."""

    first_key: str | None
    cache: KvCache


class Context:
    """Owns a conversation's KV cache, and the choice of the oldest message that is still in it."""

    def __init__(
        self, prompts: Prompts, new_cache: Callable[[], KvCache], preambles: Preambles
    ) -> None:
        self._prompts = prompts
        self._new_cache = new_cache
        self._preambles = preambles
        self.cache = new_cache()
        self._first_key: str | None = None
        self._successor: _Successor | None = None
        self._preamble: ChatRequest | None = None
        self._preamble_tokens: list[int] = []

    def fitted(self, request: ChatRequest) -> ChatRequest:
        """The part of the request that fits, with `cache` set up to read it."""
        measure = self._prompts.measure
        kept = window.starting_at(request, self._first_key)
        limit = self._limit()
        if measure(kept) > limit:
            if self._successor:
                self._adopt(self._successor)
                return self.fitted(request)
            self._first_key = window.first_key_within(kept, self._size(kept, _TIDY_TO), measure)
            kept = window.squeezed(window.starting_at(kept, self._first_key), limit, measure)
        if window.preamble(kept) != self._preamble:
            self._preamble = window.preamble(kept)
            self._preamble_tokens = self._prompts.for_open_turn(self._preamble)
        self._lend_preamble(self.cache)
        return kept

    async def read_ahead(self, request: ChatRequest, due: Due) -> None:
        """Prefills a fitted request, and then does the housekeeping that can wait."""
        prompt = self._prompts.for_open_turn(request)
        preamble = self._preamble_tokens
        await self.cache.include(prompt, due)
        await self._preambles.keep(preamble, self.cache, due)
        if self._successor is None and len(prompt) > self._size(request, _TIDY_ABOVE):
            budget = self._size(request, _TIDY_TO)
            key = window.first_key_within(request, budget, self._prompts.measure)
            if window.starting_at(request, key) != request:
                self._successor = _Successor(key, self._new_cache())
                self._lend_preamble(self._successor.cache)
        if successor := self._successor:
            shorter = window.starting_at(request, successor.first_key)
            await successor.cache.include(self._prompts.for_open_turn(shorter), due)
            if self._successor is successor:
                self._adopt(successor)

    def _lend_preamble(self, cache: KvCache) -> None:
        cache.preamble = self._preambles.find(self._preamble_tokens) or cache.preamble

    def _adopt(self, successor: _Successor) -> None:
        self._first_key = successor.first_key
        self.cache = successor.cache
        self._successor = None

    def _limit(self) -> int:
        return int(self._prompts.context * _PROMPT_LIMIT)

    def _size(self, request: ChatRequest, share: float) -> int:
        """The size of a prompt whose history fills this share of its room."""
        fixed = self._prompts.measure(window.preamble(request))
        return fixed + int((self._limit() - fixed) * share)
