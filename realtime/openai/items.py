"""Conversation items to and from the wire."""

from typing import Any

from antiphon.engine.session.history.items import Item, new_id
from antiphon.realtime.calls.agent import MAX_TEXT
from antiphon.realtime.errors import WireError
from antiphon.realtime.openai.client_events import WireItem
from antiphon.realtime.openai.dialect import Dialect


def parse_item(wire: WireItem) -> Item:
    item_id = wire.id or new_id("item")
    if wire.type == "function_call":
        if not wire.name:
            raise WireError("bad_event", "a function call needs a name", "item.name")
        call_id = wire.call_id or new_id("call")
        return Item(item_id, "call", wire.arguments or "{}", call_id=call_id, name=wire.name)
    if wire.type == "function_call_output":
        return Item(item_id, "result", wire.output or "", call_id=wire.call_id or "")
    if wire.type == "item_reference":
        raise WireError("bad_event", "a reference belongs in a response's input", "item.type")
    text = " ".join(filter(None, (part.text or part.transcript for part in wire.content)))
    if len(text) > MAX_TEXT:
        raise WireError("bad_event", f"an item may have {MAX_TEXT} characters", "item.content")
    spoken = wire.role == "user" and any(part.type == "input_audio" for part in wire.content)
    return Item(item_id, "system" if wire.role == "developer" else wire.role, text, spoken=spoken)


def render_item(item: Item, dialect: Dialect) -> dict[str, Any]:
    shown = {"id": item.id, "object": "realtime.item", "status": item.status}
    if item.kind == "call":
        tool_call = {"call_id": item.call_id, "name": item.name, "arguments": item.text}
        return shown | {"type": "function_call"} | tool_call
    if item.kind == "result":
        return shown | {
            "type": "function_call_output",
            "call_id": item.call_id,
            "output": item.text,
        }
    return {**shown, "type": "message", "role": item.kind, "content": _content(item, dialect)}


def _content(item: Item, dialect: Dialect) -> list[dict[str, Any]]:
    pending = item.status == "in_progress"
    if item.kind != "assistant":
        if item.spoken:
            return [{"type": "input_audio", "transcript": None if pending else item.text}]
        return [{"type": "input_text", "text": item.text}]
    prefix = "" if dialect.beta_names else "output_"
    if pending:
        return []
    if item.spoken:
        return [{"type": prefix + "audio", "transcript": item.text}]
    return [{"type": prefix + "text", "text": item.text}]
