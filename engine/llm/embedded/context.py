"""Keeps one conversation within the model's context, and its KV cache ready for the next reply."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from antiphon.engine.compute import Due
from antiphon.engine.llm import window
from antiphon.engine.llm.base import ChatRequest
from antiphon.engine.llm.condensing import condensed
from antiphon.engine.llm.embedded.framing import ToolStyle, framed
from antiphon.engine.llm.embedded.kv_cache import KvCache
from antiphon.engine.llm.embedded.prefix_cache import PrefixCache
from antiphon.engine.llm.embedded.runner import ModelRunner
from antiphon.engine.llm.embedded.template import ChatTemplate

_PROMPT_LIMIT = 0.8
"""The share of the context above which a prompt would leave its reply no room."""
# The history's room is what the instructions leave under that limit. Once it fills _TIDY_ABOVE of
# its room, a shorter one that fills _TIDY_TO is prefilled in the background, to take over in time.
_TIDY_TO = 0.35
_TIDY_ABOVE = 0.72
_LONGEST_TOKENS = 6
"""Characters in a token, on average, in the wordiest of ordinary text."""
_CACHED_CONTEXTS = 4
"""The token cache is emptied when it holds this many times the model's context."""


@dataclass
class Prompts:
    """Turns one conversation's requests into tokens, and tokenizes each message only once.

    Rendering a long history takes milliseconds, so call these methods off the event loop.
    """

    template: ChatTemplate
    style: ToolStyle
    context: int
    _tokens: dict[str, list[int]] = field(default_factory=dict)

    def for_reply(self, request: ChatRequest) -> list[int]:
        return self.template.for_reply(framed(request, self.style), self._encode)

    def for_open_turn(self, request: ChatRequest) -> list[int]:
        request = framed(request, self.style, for_reply=False)
        return self.template.for_open_turn(request, self._encode)

    def sized(self, request: ChatRequest) -> tuple[int, list[int]]:
        """The prompt's size and tokens. Text that is far too long is only estimated, as (n, [])."""
        at_least = sum(map(len, window.texts(request))) // _LONGEST_TOKENS
        tokens = [] if at_least > self.context else self.for_reply(request)
        return len(tokens) or at_least, tokens

    def measure(self, request: ChatRequest) -> int:
        return self.sized(request)[0]

    def _encode(self, text: str) -> list[int]:
        # A cancelled job's thread may still be using the cache, so it is replaced and not cleared.
        known = self._tokens
        if sum(map(len, list(known.values()))) > _CACHED_CONTEXTS * self.context:
            known = self._tokens = {}
        tokens: list[int] = []
        for part in self.template.message_end.split(text):
            if part not in known:
                known[part] = self.template.encode(part)
            tokens += known[part]
        return tokens


class Prompt(NamedTuple):
    """The part of a request that fits the context, its tokens, and the cache to run them in."""

    request: ChatRequest
    tokens: list[int]
    cache: KvCache


class _Cut(NamedTuple):
    """Which part of the history is in the prompt. Each field is a message's key."""

    first: str | None = None
    """Messages before this one are dropped."""
    whole_from: str | None = None
    """Those between the two are condensed."""

    def of(self, request: ChatRequest) -> ChatRequest:
        return condensed(window.starting_at(request, self.first), self.whole_from)


class _Successor(NamedTuple):
    """A shorter history that is being prefilled, to take over when it is ready."""

    cut: _Cut
    cache: KvCache


class ContextWindow:
    """Condenses and drops a conversation's oldest turns, without making a reply wait for a prefill.

    Prompts are built in threads, but only the event loop changes the fields here.
    """

    def __init__(
        self,
        prompts: Prompts,
        runner: ModelRunner,
        prefix_cache: PrefixCache,
        whole_turns: int | None,
    ) -> None:
        """Once the caller has had twice `whole_turns`, all but so many are condensed."""
        self._prompts = prompts
        self._whole_turns = whole_turns
        self._prefix_cache = prefix_cache
        self._in_thread = runner.compute.run_light
        self._limit = int(prompts.context * _PROMPT_LIMIT)
        self._cache = KvCache(runner)
        self._cut = _Cut()
        self._successor: _Successor | None = None
        self._prefix: ChatRequest | None = None
        self._prefix_tokens: list[int] = []

    async def fit(self, request: ChatRequest) -> Prompt:
        kept = await self._in_thread(partial(self._cut.of, request))
        size, tokens = await self._in_thread(partial(self._prompts.sized, kept))
        if size > self._limit:
            if self._successor:
                self._adopt(self._successor)
                return await self.fit(request)
            first, kept, tokens = await self._in_thread(partial(self._shortened, kept))
            self._cut = self._cut._replace(first=first)
        if (prefix := window.prefix(kept)) != self._prefix:
            encode = partial(self._prompts.for_open_turn, prefix)
            self._prefix, self._prefix_tokens = prefix, await self._in_thread(encode)
        lender = self._prefix_cache.find(self._prefix_tokens)
        self._cache.prefix = lender or self._cache.prefix or self._prefix_cache.default
        return Prompt(kept, tokens, self._cache)

    async def prefill(self, prompt: Prompt, due: Due) -> None:
        """Prefills the prompt, and then a shorter history if the call has grown long."""
        request, _, cache = prompt
        prefix = self._prefix_tokens
        tokens = await self._in_thread(partial(self._prompts.for_open_turn, request))
        await cache.prefill(tokens, due)
        await self._prefix_cache.keep(prefix, cache, due)
        if self._successor is None:
            cut = await self._in_thread(partial(self._next_cut, self._cut, request, len(tokens)))
            if cut != self._cut:
                # What was condensed earlier stays as it is, and needs no second prefill.
                tokens = await self._in_thread(partial(self._open_turn, cut, request))
                self._successor = _Successor(cut, await cache.snapshot(tokens, due))
        if successor := self._successor:
            tokens = await self._in_thread(partial(self._open_turn, successor.cut, request))
            await successor.cache.prefill(tokens, due)
            if self._successor is successor:
                self._adopt(successor)

    def _adopt(self, successor: _Successor) -> None:
        self._cut, self._cache = successor
        self._successor = None

    # In a thread.

    def _shortened(self, request: ChatRequest) -> tuple[str | None, ChatRequest, list[int]]:
        key = self._shorter_start(request)
        kept = window.squeezed(window.starting_at(request, key), self._limit, self._prompts.measure)
        return key, kept, self._prompts.for_reply(kept)

    def _open_turn(self, cut: _Cut, request: ChatRequest) -> list[int]:
        return self._prompts.for_open_turn(cut.of(request))

    def _next_cut(self, cut: _Cut, request: ChatRequest, size: int) -> _Cut:
        whole = window.starting_at(request, cut.whole_from).messages
        turns = [message.key for message in whole if message.role == "user" and message.key]
        if self._whole_turns and len(turns) > 2 * self._whole_turns:
            return cut._replace(whole_from=turns[-self._whole_turns])
        if size > self._size(request, _TIDY_ABOVE):
            first = self._shorter_start(request)
            if window.starting_at(request, first) != request:
                return cut._replace(first=first)
        return cut

    def _shorter_start(self, request: ChatRequest) -> str | None:
        return window.first_key_within(
            request, self._size(request, _TIDY_TO), self._prompts.measure
        )

    def _size(self, request: ChatRequest, share: float) -> int:
        """The size of a prompt whose history fills this share of its room."""
        fixed = self._prompts.measure(window.prefix(request))
        return fixed + int((self._limit - fixed) * share)
