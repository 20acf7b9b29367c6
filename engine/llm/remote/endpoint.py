"""One OpenAI-compatible chat endpoint: Ollama, vLLM, llama.cpp or a hosted one."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import Any

import httpx

from antiphon.engine.errors import SetupError, StageError
from antiphon.engine.llm import history, window
from antiphon.engine.llm.base import ChatRequest, Message, ToolCall, Usage
from antiphon.engine.llm.reasoning import ReasoningFilter
from antiphon.engine.llm.remote.body import Habits, adapted, holds_for_all, request_body
from antiphon.engine.llm.remote.refusal import Refusal, refusal_of
from antiphon.engine.llm.remote.stream import ChatStream

log = logging.getLogger(__name__)

_LOAD_TIMEOUT = httpx.Timeout(300, connect=5)
_COLD_AFTER_S = 240
"""Ollama unloads a model after five idle minutes."""
_GREETING = (Message("user", "Reply with the one word OK."),)
# Long enough for most reasoning to reach its closing tag.
_PROBE = ChatRequest("Be brief.", _GREETING, max_tokens=256)
_WAKE = ChatRequest("", _GREETING, max_tokens=1)
_MOST_EXTRA_CONTENTS = 4096


class Endpoint:
    """Owns the connection, and all that has been learned about the server behind it."""

    def __init__(
        self,
        client: httpx.AsyncClient,
        model: str | None,
        extra_body: Mapping[str, Any] | None = None,
        flag: str = "--llm",
        like: str | None = None,
    ) -> None:
        """`flag` starts the names of this endpoint's settings, for error messages.

        With no `model`, it is the only one that the endpoint lists, or else the one named `like`.
        """
        self._like = like
        self._client = client
        self._model = model
        self._extra_body = extra_body or {}
        self._flag = flag
        self._habits = Habits()
        self._extra_content: OrderedDict[str, Any] = OrderedDict()
        # Reasoning with no opening tag is a habit if the probe showed it. In a call, it may be
        # only that a caller had the model say the closing tag, so the next reply decides anew.
        self._reasons_unopened = False
        self._may_reason_unopened = False
        self._warned_of_reasoning = False
        self._used_at: float | None = None
        self._waking: asyncio.Task[None] | None = None

    def __str__(self) -> str:
        return f"the LLM at {self._client.base_url.host}"

    async def start(self) -> None:
        """Has the model loaded and tries it. Raises a Refusal if the server is only down."""
        try:
            parts = [part async for part in self.complete(_PROBE, _LOAD_TIMEOUT)]
        except Refusal as refusal:
            if refusal.is_passing:
                raise
            variable = "ANTIPHON" + self._flag[1:].replace("-", "_").upper() + "_API_KEY"
            remedy = f"check {self._flag}-url and {self._flag}-model"
            if refusal.status in (401, 403):
                remedy = f"set a valid key in {variable}"
            raise SetupError(f"{self} does not work: {refusal}; {remedy}") from refusal
        self._reasons_unopened = self._may_reason_unopened
        # So long an answer to the probe may be reasoning that had not reached its closing tag.
        self._may_reason_unopened = any(isinstance(p, Usage) and p.hit_limit for p in parts)

    def keep_warm(self) -> None:
        """Reloads an idle model by a request of its own.

        Ollama gives up loading when the request that caused it is closed, as a draft's may be.
        """
        if self._used_at is not None and time.monotonic() - self._used_at > _COLD_AFTER_S:
            self._used_at = time.monotonic()
            self._waking = asyncio.create_task(self._wake())

    async def aclose(self) -> None:
        if self._waking:
            self._waking.cancel()
            await asyncio.wait([self._waking])
        await self._client.aclose()

    async def complete(
        self, request: ChatRequest, timeout: httpx.Timeout | None = None
    ) -> AsyncGenerator[str | ToolCall | Usage]:
        """One reply. A field that the endpoint refuses is changed, and the request sent again."""
        unopened = self._reasons_unopened or self._may_reason_unopened
        reasoning = ReasoningFilter(unopened)
        stream = ChatStream(request.tools, reasoning)
        try:
            async with aclosing(await self._send(request, timeout)) as response:
                async for line in response.aiter_lines():
                    if text := stream.read(line):
                        yield text
            rest = stream.finish()
        except httpx.HTTPError as error:
            raise Refusal(f"the endpoint did not answer ({type(error).__name__})") from error
        except Refusal as refusal:
            secrets = [part for value in self._client.headers.values() for part in value.split()]
            raise refusal.explained([*secrets, *window.texts(request)]) from None
        self._learn(stream, reasoning)
        for part in rest:
            yield part
        yield stream.usage

    async def _send(self, request: ChatRequest, timeout: httpx.Timeout | None) -> httpx.Response:
        self._model = self._model or await self._only_model()
        self._used_at = time.monotonic()
        habits = self._habits
        lasting = True
        while True:
            body = request_body(request, habits, self._extra_content)
            posting = self._client.build_request(
                "POST",
                "chat/completions",
                json={"model": self._model, **body, **self._extra_body},
                timeout=timeout or self._client.timeout,
            )
            response = await self._client.send(posting, stream=True)
            if response.is_success:
                # Only a change that helped is remembered.
                if lasting:
                    self._habits = habits
                return response
            async with aclosing(response):
                refusal = refusal_of(response.status_code, await response.aread())
            changed = adapted(habits, body, refusal)
            if changed is None:
                raise refusal
            habits = changed
            lasting &= holds_for_all(refusal)

    async def _only_model(self) -> str:
        response = await self._client.get("models")
        if response.status_code in (401, 403) or response.is_server_error:
            raise refusal_of(response.status_code, response.content)
        try:
            names = [str(model["id"]) for model in response.json()["data"]]
        except (ValueError, KeyError, TypeError):
            names = []
        if len(names) != 1 and self._like:
            return self._like
        if len(names) != 1:
            listed = names[:20] or "none"
            raise Refusal(f"choose a model with {self._flag}-model; it lists {listed}", 404)
        return names[0]

    def _learn(self, stream: ChatStream, reasoning: ReasoningFilter) -> None:
        if reasoning.saw_lone_close or not stream.usage.hit_limit:
            self._may_reason_unopened = reasoning.saw_lone_close
        if (
            reasoning.saw_lone_close or stream.saw_reasoning_field
        ) and not self._warned_of_reasoning:
            self._warned_of_reasoning = True
            log.warning(
                "%s reasons before it answers, which callers hear as silence; choose an instruct "
                "model, or turn reasoning off with --llm-extra-body",
                self,
            )
        for call_id, content in stream.extra_content.items():
            self._extra_content[history.short_id(call_id)] = content
        while len(self._extra_content) > _MOST_EXTRA_CONTENTS:
            self._extra_content.popitem(last=False)

    async def _wake(self) -> None:
        # If the endpoint is broken, the call's own request will say so.
        with suppress(StageError):
            async for _ in self.complete(_WAKE, _LOAD_TIMEOUT):
                pass
