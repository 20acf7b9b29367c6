"""A chat model behind an endpoint: fits the history, retries, and falls back to a second one."""

import logging
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

import anyio

from antiphon.engine.compute import Due
from antiphon.engine.errors import StageError
from antiphon.engine.llm import window
from antiphon.engine.llm.base import ChatRequest, ToolCall, Usage
from antiphon.engine.llm.embedded.completeness import Completeness
from antiphon.engine.llm.embedded.model import EmbeddedModel
from antiphon.engine.llm.remote.endpoint import Endpoint
from antiphon.engine.llm.remote.refusal import Refusal
from antiphon.engine.runtime.retry import RETRY_AFTER_S, worth_retrying

log = logging.getLogger(__name__)

_BYTES_PER_TOKEN = 3
_TOKENS_PER_MESSAGE = 4
_MOST_TRIMS = 3
_AVOID_S = 30
"""How long an endpoint that has failed goes behind the other."""


class RemoteModel:
    """Opens chats on the endpoints, and tries one that has lately failed after the other."""

    supports_tools = True

    def __init__(
        self,
        endpoints: Sequence[Endpoint],
        context: int,
        scorer: EmbeddedModel | None,
        temperature: float | None = None,
    ) -> None:
        """`scorer` is a small local model. Endpoints do not tell how finished a sentence sounds."""
        self.context = context
        self.temperature = temperature
        self._endpoints = endpoints
        self._scorer = scorer
        self._avoided_until = dict.fromkeys(endpoints, 0.0)

    def open(self) -> "RemoteChat":
        self.keep_warm()
        return RemoteChat(self, self._scorer.new_completeness() if self._scorer else None)

    def keep_warm(self) -> None:
        self.in_order()[0].keep_warm()

    def in_order(self) -> list[Endpoint]:
        now = time.monotonic()
        return sorted(self._endpoints, key=lambda endpoint: self._avoided_until[endpoint] > now)

    def avoid(self, endpoint: Endpoint) -> None:
        self._avoided_until[endpoint] = time.monotonic() + _AVOID_S


class RemoteChat:
    """Sends one conversation's requests, with as much of its history as the endpoint takes."""

    def __init__(self, model: RemoteModel, scorer: Completeness | None) -> None:
        self._model = model
        self._scorer = scorer
        self._first_key: str | None = None
        self._token_scale = 1.0
        """The endpoint's count of the last prompt's tokens, divided by our estimate."""
        self._most_history: int | None = None
        """A limit on the history's tokens, once the endpoint has refused a request as too long."""

    async def prepare(self, request: ChatRequest, due: Due) -> None:
        self._model.keep_warm()
        if self._scorer:
            await self._scorer.prefill(request, due)

    async def completeness(self, request: ChatRequest, due: Due) -> float | None:
        if self._scorer is None:
            return None
        return await self._scorer.of(request, due)

    async def generate(
        self, request: ChatRequest, due: Due
    ) -> AsyncGenerator[str | ToolCall | Usage]:
        self._model.keep_warm()
        if request.temperature is None:
            request = replace(request, temperature=self._model.temperature)
        endpoints = self._model.in_order()
        retried = False
        trims = 0
        while True:
            fitted = self._fitted(request)
            began = time.monotonic()
            spoke = False
            try:
                async with aclosing(self._attempt(endpoints[0], fitted)) as parts:
                    async for part in parts:
                        spoke = True
                        yield part
                return
            except Refusal as refusal:
                quick = worth_retrying(refusal, time.monotonic() - began)
                if spoke:
                    raise
                if refusal.is_overflow and trims < _MOST_TRIMS and self._halve_history(fitted):
                    trims += 1
                elif refusal.is_passing and quick and not retried:
                    retried = True
                    await anyio.sleep(RETRY_AFTER_S)
                elif len(endpoints) > 1:
                    log.warning("%s failed, so the other is asked: %s", endpoints[0], refusal)
                    if refusal.status not in (400, 413, 422):
                        # Those are faults of this request, and no reason to move other calls.
                        self._model.avoid(endpoints[0])
                    del endpoints[0]
                else:
                    raise

    async def _attempt(
        self, endpoint: Endpoint, request: ChatRequest
    ) -> AsyncGenerator[str | ToolCall | Usage]:
        """Yields the endpoint's reply, less any text or tool call that `tool_choice` forbids."""
        allowed = {tool.name for tool in request.allowed_tools}
        gap = " " if request.opening else ""
        answered = False
        async with aclosing(endpoint.complete(request)) as parts:
            async for part in parts:
                if isinstance(part, Usage):
                    if not (answered or part.hit_limit or request.opening):
                        wanted = "the required tool call" if request.must_call else "any reply"
                        raise Refusal(f"the endpoint ended without {wanted}")
                    self._token_scale = max(1.0, part.input_tokens / _estimate(request))
                    yield part
                elif isinstance(part, ToolCall) and part.name in allowed:
                    answered = True
                    yield part
                elif isinstance(part, str) and not request.must_call:
                    answered = True
                    yield gap + part
                    gap = ""

    def _fitted(self, request: ChatRequest) -> ChatRequest:
        """Drops old turns many at a time, so that the endpoint's prefix cache mostly holds."""
        fixed = _estimate(window.prefix(request))
        context = int(self._model.context / self._token_scale)
        # The context is only our guess, so long instructions never leave the history nothing.
        room = max(context * 3 // 4 - fixed, context // 4)
        room = min(room, self._most_history or room)
        kept = window.starting_at(request, self._first_key)
        if _estimate(kept) > fixed + room:
            self._first_key = window.first_key_within(kept, fixed + room // 2, _estimate)
        return window.squeezed(window.starting_at(kept, self._first_key), fixed + room, _estimate)

    def _halve_history(self, request: ChatRequest) -> bool:
        """Limits the history to half of this request's. Returns False if it cannot be shortened."""
        fixed = _estimate(window.prefix(request))
        half = (_estimate(request) - fixed) // 2
        try:
            window.squeezed(request, fixed + half, _estimate)
        except StageError:
            return False
        self._most_history = half
        return half > 0


def _estimate(request: ChatRequest) -> int:
    """Estimates the tokens from the bytes, since a Chinese character takes a whole token."""
    sizes = (len(text.encode(errors="replace")) for text in window.texts(request))
    return sum(size // _BYTES_PER_TOKEN + _TOKENS_PER_MESSAGE for size in sizes)
