"""Scripted chat endpoints, as strict as the real ones that they stand for."""

import json
import re

import httpx

from antiphon.engine.llm.remote.endpoint import Endpoint
from antiphon.engine.llm.remote.model import RemoteModel


def event(finish=None, **delta):
    return f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish}]})}\n\n"


def streamed(*events):
    return httpx.Response(200, text="".join(events))


def saying(*pieces):
    return streamed(*(event(content=piece) for piece in pieces), event("stop"))


def calling(name, arguments="{}", **fields):
    call = {"index": 0, "id": "x", "function": {"name": name, "arguments": arguments}, **fields}
    return streamed(event("tool_calls", tool_calls=[call]))


def refusing(message, status=400, **fields):
    return httpx.Response(status, json={"error": {"message": message, **fields}})


def client_of(handle, **options):
    transport = httpx.MockTransport(handle)
    return httpx.AsyncClient(base_url="http://chat.test/v1", transport=transport, **options)


class Scripted:
    """Answers each request's body by a function, and keeps the bodies."""

    def __init__(self, answer, extra_body=None, **options):
        self.bodies = []
        self._answer = answer
        self.endpoint = Endpoint(client_of(self._handle, **options), "m", extra_body)

    def chat(self, *fallbacks, context=8192):
        endpoints = [each.endpoint for each in (self, *fallbacks)]
        return RemoteModel(endpoints, context, None).open()

    def _handle(self, request):
        self.bodies.append(json.loads(request.content))
        return self._answer(self.bodies[-1])


def in_turn(*responses):
    remaining = iter(responses)
    return lambda body: next(remaining)


def strict(body):
    """Every rule of Mistral's, Gemma's and Qwen's templates, and of llama.cpp's server."""
    messages = body["messages"][body["messages"][0]["role"] == "system" :]
    roles = "".join("c" if m.get("tool_calls") else m["role"][0] for m in messages)
    if not re.fullmatch(r"(u(ct+)*a)*u(ct+)*", roles):
        return refusing(f"roles must alternate, and these are {roles}")
    asked = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    answered = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    if asked != answered or not all(re.fullmatch("[a-zA-Z0-9]{9}", each) for each in asked):
        return refusing("Tool call IDs should be alphanumeric strings with length 9!")
    return saying("Fine.")
