"""Asks a language model how likely it is that an utterance ends where it has got to.

The answer varies tenfold with the instructions and the history, which would make any threshold
meaningless. So the utterance always follows the same short dialogue, in a KV cache of its own.
"""

import re

from antiphon.engine.compute import Due
from antiphon.engine.llm.base import ChatRequest, Message
from antiphon.engine.llm.embedded.kv_cache import KvCache
from antiphon.engine.llm.embedded.template import ChatTemplate

_SETTING = tuple(
    message
    for words in (
        "What's the weather like?",
        "I need a train ticket to Leeds for two adults and a child.",
        "Play some jazz.",
        "Could you find me a quiet hotel near the station?",
    )
    for message in (Message("user", words), Message("assistant", "Okay."))
)
_LONGEST = 300


def prompt_for(template: ChatTemplate, text: str) -> list[int]:
    if len(text) > _LONGEST:
        text = re.split(r"(?<=[.?!])\s+", text)[-1][-_LONGEST:]
    # The recognizer's own closing punctuation is separate evidence.
    turn = Message("user", text.rstrip(" .?!,…-"))
    return template.for_open_turn(ChatRequest("A spoken conversation.", (*_SETTING, turn)))


class Completeness:
    def __init__(self, template: ChatTemplate, cache: KvCache) -> None:
        self._template, self._cache = template, cache

    async def prefill(self, request: ChatRequest, due: Due) -> None:
        if text := _open_turn(request):
            await self._cache.prefill(prompt_for(self._template, text), due)

    async def of(self, request: ChatRequest, due: Due) -> float:
        tokens, ends = prompt_for(self._template, _open_turn(request)), self._template.sentence_ends
        return await self._cache.choose_after(tokens, lambda scores: scores.chance_of(ends), due)


def _open_turn(request: ChatRequest) -> str:
    return next((m.text for m in request.messages[-1:] if m.role == "user"), "")
