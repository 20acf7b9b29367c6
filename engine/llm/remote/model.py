"""A chat model behind any OpenAI-compatible endpoint: Ollama, vLLM, llama.cpp or a hosted one."""

import json
import re
from collections.abc import AsyncGenerator
from typing import Any

import httpx

from antiphon.engine.compute import Due
from antiphon.engine.errors import SetupError, StageError
from antiphon.engine.llm import window
from antiphon.engine.llm.base import ChatRequest, Message, ToolCall, Usage
from antiphon.engine.llm.embedded.completeness import Completeness
from antiphon.engine.llm.embedded.model import EmbeddedModel
from antiphon.engine.llm.remote.stream import ChatStream

_CHARACTERS_PER_TOKEN = 3
_GO_ON = "Go on from exactly where you stopped. Repeat nothing."


class RemoteModel:
    """`scorer` is a small local model. Endpoints do not tell how finished a sentence sounds."""

    supports_tools = True

    def __init__(
        self, client: httpx.AsyncClient, name: str, context: int, scorer: EmbeddedModel | None
    ) -> None:
        self.client, self.name, self.context, self._scorer = client, name, context, scorer

    def open(self) -> "RemoteChat":
        return RemoteChat(self, self._scorer.new_completeness() if self._scorer else None)


def chat_client(url: str, api_key: str | None, timeout_s: float) -> httpx.AsyncClient:
    base = url.rstrip("/").removesuffix("/chat/completions")
    try:
        parsed = httpx.URL(base)
    except httpx.InvalidURL as error:
        raise SetupError(f"the LLM's URL is invalid: {error}") from error
    if parsed.scheme not in ("http", "https"):
        raise SetupError("the LLM's URL must start with http:// or https://")
    return httpx.AsyncClient(
        base_url=base + "/v1" if parsed.path == "/" else base,
        headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
        timeout=httpx.Timeout(timeout_s, connect=5),
        limits=httpx.Limits(max_connections=None, keepalive_expiry=60),
    )


async def served_model(client: httpx.AsyncClient, name: str | None) -> str:
    """Checks that the endpoint answers, and finds the model's name if it serves only one."""
    where = f"the LLM at {client.base_url.host}"
    try:
        response = await client.get("models")
    except httpx.HTTPError as error:
        raise SetupError(
            f"cannot reach {where} ({type(error).__name__}); start it or correct --llm-url"
        ) from error
    if response.status_code == 401:
        raise SetupError(f"{where} wants a valid key; set ANTIPHON_LLM_API_KEY")
    if name:
        return name
    try:
        names = [str(model["id"]) for model in response.json()["data"]]
    except (ValueError, KeyError, TypeError):
        names = []
    if len(names) != 1:
        raise SetupError(f"choose a model with --llm-model; {where} lists {names[:20] or 'none'}")
    return names[0]


class RemoteChat:
    def __init__(self, model: RemoteModel, scorer: Completeness | None) -> None:
        self._model, self._scorer = model, scorer
        self._first_key: str | None = None

    async def prepare(self, request: ChatRequest, due: Due) -> None:
        if self._scorer:
            await self._scorer.read_ahead(request, due)

    async def completeness(self, request: ChatRequest, due: Due) -> float | None:
        if self._scorer is None:
            return None
        return await self._scorer.of(request, due)

    async def generate(
        self, request: ChatRequest, due: Due
    ) -> AsyncGenerator[str | ToolCall | Usage]:
        stream, body = ChatStream(), self._body(self._fitted(request))
        try:
            async with self._model.client.stream("POST", "chat/completions", json=body) as response:
                if response.is_error:
                    raise StageError(_refusal(response.status_code, await response.aread()))
                gap = " " if request.opening else ""
                async for line in response.aiter_lines():
                    if text := stream.read(line):
                        yield gap + text
                        gap = ""
        except httpx.HTTPError as error:
            raise StageError(f"the endpoint did not answer ({type(error).__name__})") from error
        for part in stream.finish():
            yield part

    def _fitted(self, request: ChatRequest) -> ChatRequest:
        """Drops old turns many at a time, so that the endpoint's prefix cache mostly holds."""

        def measure(candidate: ChatRequest) -> int:
            return sum(len(m.text) // _CHARACTERS_PER_TOKEN + 4 for m in candidate.messages)

        budget = self._model.context * 3 // 4
        kept = window.starting_at(request, self._first_key)
        if measure(kept) > budget:
            self._first_key = window.first_key_within(kept, budget // 2, measure)
        return window.squeezed(window.starting_at(kept, self._first_key), budget, measure)

    def _body(self, request: ChatRequest) -> dict[str, Any]:
        messages = [Message("system", request.instructions)] if request.instructions else []
        messages += request.messages
        if request.opening:
            messages += [Message("assistant", request.opening), Message("user", _GO_ON)]
        body: dict[str, Any] = {
            "model": self._model.name,
            "messages": [_message(message) for message in messages or [Message("user", "")]],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.tools:
            choice = request.tool_choice
            named = {"type": "function", "function": {"name": choice}}
            body["tools"] = [tool.schema() for tool in request.tools]
            body["tool_choice"] = choice if choice in ("auto", "none", "required") else named
        optional = {"temperature": request.temperature, "max_tokens": request.max_tokens}
        return body | {name: value for name, value in optional.items() if value is not None}


def _message(message: Message) -> dict[str, Any]:
    entry: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.call_id:
        entry["tool_call_id"] = message.call_id
    if message.calls:
        entry["tool_calls"] = [
            {
                "id": call.call_id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in message.calls
        ]
    return entry


def _refusal(status: int, body: bytes) -> str:
    """Says why, where the reason cannot hold a key or the caller's words."""
    hints = {401: "the key was refused", 404: "no such model or path", 429: "rate limited"}
    try:
        error = json.loads(body)["error"]
        code = str(error.get("code") or error.get("type") or "")
    except (ValueError, KeyError, TypeError, AttributeError):
        code = ""
    if b"tool" in body and status == 400:
        code = "the model may not support tools"
    hint = hints.get(status) or re.sub(r"[^\w .-]", "", code)[:60]
    return f"the endpoint answered HTTP {status}" + (f" ({hint})" if hint else "")
