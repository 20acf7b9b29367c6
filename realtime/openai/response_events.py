"""The events of one response, in the order that clients rely on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from antiphon.engine.audio.pcm import silence
from antiphon.engine.llm.base import Usage
from antiphon.engine.session import outputs
from antiphon.engine.session.history.items import Item
from antiphon.realtime.openai.audio_formats import DeltaEncoder
from antiphon.realtime.openai.dialect import Dialect, Event
from antiphon.realtime.openai.items import render_item
from antiphon.realtime.openai.session.spec import SessionSpec

_STATUS: dict[outputs.Outcome, tuple[str, str | None]] = {
    "completed": ("completed", None),
    "interrupted": ("cancelled", "turn_detected"),
    "cancelled": ("cancelled", "client_cancelled"),
    "too_long": ("incomplete", "max_output_tokens"),
    "failed": ("failed", None),
}


@dataclass(frozen=True)
class ResponseTag:
    """What the wire must remember of a client's request until its response starts."""

    spec: SessionSpec
    metadata: dict[str, str] | None = None


class ResponseEvents:
    """Owns one response's audio encoder, and the list of its items."""

    def __init__(self, start: outputs.ResponseStarted, tag: ResponseTag, dialect: Dialect) -> None:
        self.id = start.response_id
        self._spoken = start.spoken
        self._tag = tag
        self._dialect = dialect
        self._encoder = DeltaEncoder(tag.spec.output_audio_format, tag.spec.output_rate)
        self._items: dict[str, dict[str, Any]] = {}
        """In the order in which they began. A call can end before the message that it follows."""
        self._message_id = ""

    def created(self) -> Event:
        return {"type": "response.created", "response": self._response("in_progress")}

    def output_started(self, output: outputs.OutputStarted) -> Iterator[Event]:
        self._items[output.item.id] = render_item(output.item, self._dialect)
        yield from self._item_events("added", output)
        if output.item.kind == "assistant":
            self._message_id = output.item.id
            yield self._part_event("response.content_part.added", part=self._part(""))
            if self._dialect.duplex and self._spoken:
                yield self._part_event("response.speak")

    def audio(self, delta: outputs.AudioDelta) -> Iterator[Event]:
        if self._dialect.carries_audio:
            yield from self._audio_delta(self._encoder.encode(delta.audio, flush=delta.pausing))
        if text := "".join(word.text for word in delta.words):
            event = self._part_event("response.output_audio_transcript.delta", delta=text)
            if self._dialect.duplex:
                event["words"] = [
                    {
                        "text": w.text,
                        "start_ms": round(w.start_s * 1e3),
                        "end_ms": round(w.end_s * 1e3),
                    }
                    for w in delta.words
                ]
            yield event

    def text(self, delta: outputs.TextDelta) -> Event:
        return self._part_event("response.output_text.delta", delta=delta.text)

    def output_done(self, output: outputs.OutputDone) -> Iterator[Event]:
        item = output.item
        yield from self._arguments(item) if item.kind == "call" else self._end_of_content(item)
        yield from self._item_events("done", output)
        self._items[item.id] = render_item(item, self._dialect)

    def done(self, done: outputs.ResponseDone) -> Event:
        status, reason = _STATUS[done.outcome]
        details: dict[str, Any] | None = {"type": status, "reason": reason} if reason else None
        if done.failure and status == "failed":
            error = {"type": "server_error", "code": f"{done.failure.stage}_failed"}
            details = {"type": status, "error": error | {"message": done.failure.message}}
        ending = {"status_details": details, "usage": _usage(done.usage)}
        return {"type": "response.done", "response": self._response(status) | ending}

    def _end_of_content(self, item: Item) -> Iterator[Event]:
        if self._spoken:
            if item.status == "completed":
                yield from self._audio_delta(self._encoder.encode(silence(), flush=True))
            yield self._part_event("response.output_audio.done")
            yield self._part_event("response.output_audio_transcript.done", transcript=item.text)
        else:
            yield self._part_event("response.output_text.done", text=item.text)
        yield self._part_event("response.content_part.done", part=self._part(item.text))

    def _arguments(self, item: Item) -> Iterator[Event]:
        kind = "response.function_call_arguments"
        shared = self._place(item.id) | {"item_id": item.id, "call_id": item.call_id}
        yield {"type": f"{kind}.delta", **shared, "delta": item.text}
        yield {"type": f"{kind}.done", **shared, "name": item.name, "arguments": item.text}

    def _audio_delta(self, data: str) -> Iterator[Event]:
        if not data:
            return
        event = self._part_event("response.output_audio.delta", delta=data)
        if self._dialect.duplex:
            event |= {
                "format": self._encoder.name,
                "sample_rate_hz": self._encoder.format.rate,
                "metadata": {"audio_duration_ms": round(self._encoder.sent_ms)},
            }
        yield event

    def _item_events(
        self, phase: str, output: outputs.OutputStarted | outputs.OutputDone
    ) -> Iterator[Event]:
        item = render_item(output.item, self._dialect)
        yield {"type": f"response.output_item.{phase}", **self._place(output.item.id), "item": item}
        if output.in_history:
            previous = {"previous_item_id": output.previous_id}
            yield {"type": f"conversation.item.{phase}", **previous, "item": item}

    def _place(self, item_id: str) -> dict[str, Any]:
        return {"response_id": self.id, "output_index": list(self._items).index(item_id)}

    def _part_event(self, kind: str, **fields: Any) -> Event:
        return {
            "type": kind,
            **self._place(self._message_id),
            "item_id": self._message_id,
            "content_index": 0,
        } | fields

    def _part(self, text: str) -> dict[str, str]:
        return (
            {"type": "audio", "transcript": text}
            if self._spoken
            else {"type": "text", "text": text}
        )

    def _response(self, status: str) -> dict[str, Any]:
        modalities: dict[str, Any] = {"output_modalities": ["audio" if self._spoken else "text"]}
        if self._dialect.beta_names:
            modalities = {"modalities": ["text", "audio"] if self._spoken else ["text"]}
        return modalities | {
            "id": self.id,
            "object": "realtime.response",
            "status": status,
            "status_details": None,
            "output": list(self._items.values()),
            "metadata": self._tag.metadata,
            "usage": None,
        }


def _usage(usage: Usage) -> dict[str, Any]:
    cached = {"text_tokens": usage.cached_tokens, "audio_tokens": 0}
    return {
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "input_token_details": {
            "text_tokens": usage.input_tokens,
            "audio_tokens": 0,
            "cached_tokens": usage.cached_tokens,
            "cached_tokens_details": cached,
        },
        "output_token_details": {"text_tokens": usage.output_tokens, "audio_tokens": 0},
    }
