"""Keeps the prefill of recent instructions, so that an agent's next call need not wait for it."""

from collections import OrderedDict
from collections.abc import Sequence

from antiphon.engine.compute import Due
from antiphon.engine.llm.embedded.kv_cache import KvCache
from antiphon.engine.llm.embedded.runner import ModelRunner

_LEAST_COST = 128
"""A cache counts as at least this many tokens, since its memory comes in whole pages."""


class PrefixCache:
    """Keeps KV caches by their tokens. A call gets one only for the same instructions and tools."""

    def __init__(self, runner: ModelRunner, most_tokens: int) -> None:
        self.default = KvCache(runner)
        """Holds the server's own instructions. Any call may borrow as much of it as matches."""
        self._most_tokens = most_tokens
        self._caches: OrderedDict[tuple[int, ...], KvCache] = OrderedDict()

    def find(self, tokens: Sequence[int]) -> KvCache | None:
        key = tuple(tokens)
        if key in self._caches:
            self._caches.move_to_end(key)
        return self._caches.get(key)

    async def keep(self, tokens: Sequence[int], source: KvCache, due: Due) -> None:
        """Copies `tokens` from a call's cache, and drops the least recently used to make room."""
        if self.find(tokens) or len(tokens) > self._most_tokens:
            return
        copy = await source.snapshot(tokens, due)
        if copy.shared_with(tokens) < len(tokens):
            return
        self._caches[tuple(tokens)] = copy
        while sum(max(len(key), _LEAST_COST) for key in self._caches) > self._most_tokens:
            self._caches.popitem(last=False)
