"""One OpenAI-compatible chat endpoint: Ollama, vLLM, llama.cpp or a hosted one."""

import asyncio
import json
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
from antiphon.engine.llm.remote.body import Habits, adapted, holds_for_all, is_vague, request_body
from antiphon.engine.llm.remote.refusal import Refusal, refusal_of
from antiphon.engine.llm.remote.stream import ChatStream, Signature
from antiphon.engine.runtime.http import read_lines, read_start

log = logging.getLogger(__name__)

LOAD_S = 300
_LOAD_TIMEOUT = httpx.Timeout(LOAD_S, connect=5)
_COLD_AFTER_S = 240
"""Ollama unloads a model after five idle minutes."""
_GREETING = (Message("user", "Reply with the one word OK."),)
# The probe has the fields of a real request, and room for most reasoning to reach its closing tag.
_PROBE = ChatRequest("Be brief.", _GREETING, temperature=0.7, max_tokens=256)
_WAKE = ChatRequest("", _GREETING, max_tokens=1)
_MOST_SIGNATURES = 4096


class Endpoint:
    """Sends requests to one server, and learns which fields it refuses and how it reasons."""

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
        self._unconfirmed: Habits | None = None
        """Habits that got past a vague refusal once. They are kept if they do so again."""
        self._signatures: OrderedDict[str, Signature] = OrderedDict()
        # Some models reason with no opening tag, so their text must be held until "</think>". If
        # the probe showed that, it always is. If only a call's reply did, the caller may have had
        # the model say the tag, so only the next reply is held.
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
        except StageError as refusal:
            if isinstance(refusal, Refusal) and refusal.is_passing:
                raise
            variable = "ANTIPHON" + self._flag[1:].replace("-", "_").upper() + "_API_KEY"
            remedy = f"check {self._flag}-url and {self._flag}-model"
            if isinstance(refusal, Refusal) and refusal.status in (401, 403):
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
                async for line in read_lines(response):
                    if text := stream.read(line):
                        yield text
            rest = stream.finish()
        except httpx.DecodingError as error:
            raise StageError(f"the endpoint's reply cannot be read: {error}") from error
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
        vague = False
        while True:
            body = request_body(request, habits, self._signatures)
            posting = self._client.build_request(
                "POST",
                "chat/completions",
                json={"model": self._model, **body, **self._extra_body},
                timeout=timeout or self._client.timeout,
            )
            response = await self._client.send(posting, stream=True)
            if response.is_success:
                # The changed habits have worked, so they are kept. After a vague refusal that may
                # be chance, so outside the probe they must work twice in a row.
                if lasting and (not vague or request is _PROBE or habits == self._unconfirmed):
                    self._habits = habits
                self._unconfirmed = habits if vague else None
                return response
            async with aclosing(response):
                refusal = refusal_of(response.status_code, await read_start(response))
            changed = adapted(habits, body, refusal)
            if changed is None:
                raise refusal
            habits = changed
            lasting &= holds_for_all(refusal)
            vague |= is_vague(body, refusal)

    async def _only_model(self) -> str:
        async with self._client.stream("GET", "models") as response:
            # A gateway's list of hundreds of models is cut off here, and counts as unreadable.
            listing = await read_start(response)
        if response.status_code in (401, 403) or response.is_server_error:
            raise refusal_of(response.status_code, listing)
        try:
            names = [str(model["id"]) for model in json.loads(listing)["data"]]
        except (ValueError, KeyError, TypeError, RecursionError):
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
        if (reasoning.saw_lone_close or stream.saw_reasoning) and not self._warned_of_reasoning:
            self._warned_of_reasoning = True
            log.warning(
                "%s reasons before it answers, which callers hear as silence; choose an instruct "
                "model, or turn reasoning off with --llm-extra-body",
                self,
            )
        for call_id, signature in stream.signatures.items():
            self._signatures[history.short_id(call_id)] = signature
        while len(self._signatures) > _MOST_SIGNATURES:
            self._signatures.popitem(last=False)

    async def _wake(self) -> None:
        # If the endpoint is broken, the call's own request will say so.
        with suppress(StageError):
            async for _ in self.complete(_WAKE, _LOAD_TIMEOUT):
                pass
