"""Shows the model's tool calls as Live delegations.

In a Responses delegation the client's own function tools go to the server's model, and its calls
are wrapped in the events of a Responses API stream. In a client delegation the model gets one tool,
with which it hands a request over, and the client's first commentary is that tool's result.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import anyio

from antiphon.engine.session import outputs
from antiphon.engine.session.history.items import Item, new_id
from antiphon.realtime.calls.agent import FunctionTool
from antiphon.realtime.openai.dialect import Event

DELEGATE_TOOL = FunctionTool(
    name="ask_application",
    description="Hands the caller's request to the application. Use it only to take an action "
    "or to look up live or private data, and never for small talk or general knowledge.",
)


@dataclass(frozen=True)
class Continuation:
    """Tags the response that a client asks for, once it has sent its tools' results."""

    delegation_id: str | None


@dataclass(frozen=True)
class Request:
    """Tags a response that a client asks for with no results sent. It starts a delegation."""

    client_event_id: str | None


@dataclass
class _Stream:
    """A response that the client follows as a Responses stream."""

    delegation_id: str | None
    response_id: str
    items: int = 0
    has_tool_calls: bool = False


class Delegations:
    """Owns the tool calls that await a result, and the delegation that each belongs to."""

    def __init__(self, target: Literal["client", "responses"], model: str) -> None:
        self.target = target
        self._open_tool_calls: dict[str, str | None] = {}
        """The delegation's id, by the id of each call that has no result yet."""
        self.latest_id: str | None = None
        self.first_tool_call: Item | None = None
        self.began = anyio.Event()
        """Set once there is a `first_tool_call`."""
        self._model = model
        self._response_id = ""
        self._stream: _Stream | None = None

    def unanswered_tool_calls(self) -> list[str]:
        """Those of the latest delegation. An older one must not hold it up."""
        return [key for key, each in self._open_tool_calls.items() if each == self.latest_id]

    def tool_call_of(self, delegation_id: str | None) -> str | None:
        """The call that a client delegation waits to have answered, if it still does."""
        waiting = (key for key, each in self._open_tool_calls.items() if each == delegation_id)
        return next(waiting, None) if self.target == "client" else None

    def events(self, output: outputs.Output, offset_ms: int) -> Iterator[Event]:
        match output:
            case outputs.ResponseStarted(response_id=response_id, tag=tag):
                self._response_id = response_id
                if isinstance(tag, Continuation):
                    yield self._open_stream(tag.delegation_id)
                elif isinstance(tag, Request):
                    yield from self._begin(offset_ms, tag.client_event_id)
            case outputs.OutputDone(item=Item(kind="call") as tool_call):
                yield from self._of_tool_call(tool_call, offset_ms)
            case outputs.OutputDone(item=message) if self._stream:
                content = [{"type": "output_text", "text": message.text, "annotations": []}]
                fields = {"type": "message", "role": "assistant", "content": content}
                yield self._item_done(self._stream, message, fields)
            case outputs.ItemDone(item=Item(kind="result") as result):
                self._open_tool_calls.pop(result.call_id, None)
            case outputs.ResponseDone() if self._stream:
                yield self._last_event(self._stream, output)
                self._stream = None

    def _begin(self, offset_ms: int, client_event_id: str | None = None) -> Iterator[Event]:
        self.latest_id = new_id("delegation")
        delegation = {"id": self.latest_id, "type": "delegation", "target": self.target}
        if self.target == "responses":
            delegation["response_id"] = self._response_id
        yield {
            "type": "session.delegation.created",
            "offset_ms": offset_ms,
            "delegation": delegation,
            **({"client_event_id": client_event_id} if client_event_id else {}),
        }
        if self.target == "responses":
            yield self._open_stream(self.latest_id)

    def _of_tool_call(self, tool_call: Item, offset_ms: int) -> Iterator[Event]:
        if self._stream is None:
            yield from self._begin(offset_ms)
        self.first_tool_call = self.first_tool_call or tool_call
        self.began.set()
        self._open_tool_calls[tool_call.call_id] = self.latest_id
        if self._stream:
            self._stream.has_tool_calls = True
            fields = {
                "call_id": tool_call.call_id,
                "name": tool_call.name,
                "arguments": tool_call.text,
            }
            yield self._item_done(self._stream, tool_call, {"type": "function_call", **fields})

    def _open_stream(self, delegation_id: str | None) -> Event:
        self._stream = _Stream(delegation_id, self._response_id)
        response = self._response(self._stream, "in_progress")
        return _wrapped(self._stream, "response.created", response=response)

    def _item_done(self, stream: _Stream, item: Item, fields: dict[str, Any]) -> Event:
        shown = {"id": item.id, "status": item.status, **fields}
        stream.items += 1
        index = stream.items - 1
        return _wrapped(stream, "response.output_item.done", output_index=index, item=shown)

    def _last_event(self, stream: _Stream, done: outputs.ResponseDone) -> Event:
        # Clients throw away the calls of a response that has not completed, and report an error.
        # So a barge-in, which ends only the speech, does not count against it.
        failure = None if stream.has_tool_calls else done.failure
        status = "failed" if failure else "completed"
        response = self._response(stream, status)
        response["usage"] = {
            "input_tokens": done.usage.input_tokens,
            "input_tokens_details": {"cached_tokens": done.usage.cached_tokens},
            "output_tokens": done.usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": done.usage.input_tokens + done.usage.output_tokens,
        }
        if failure:
            response["error"] = {"code": "server_error", "message": failure.message}
        return _wrapped(stream, f"response.{status}", response=response)

    def _response(self, stream: _Stream, status: str) -> dict[str, Any]:
        return {
            "id": stream.response_id,
            "object": "response",
            "model": self._model,
            "status": status,
            "output": [],
        }


def _wrapped(stream: _Stream, kind: str, **fields: object) -> Event:
    event = {"type": kind, **fields}
    return {"type": "response.event", "delegation_id": stream.delegation_id, "event": event}
