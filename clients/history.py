"""The conversation as text, kept so that a new session can be told what the old one knew."""

from typing import Any

from antiphon.clients.events import CALLER_TRANSCRIPT, Event

Item = dict[str, Any]

_CONTENT_TYPES = {"user": "input_text", "system": "input_text", "assistant": "text"}
_TOOL_FIELDS = ("id", "type", "call_id", "name", "arguments", "output")


class History:
    def __init__(self) -> None:
        self._items: dict[str, Item] = {}
        self._texts: dict[str, str] = {}

    def apply(self, event: Event) -> None:
        kind = event["type"]
        if kind in ("conversation.item.created", "conversation.item.done"):
            self.add(event["item"])
        elif kind in (CALLER_TRANSCRIPT, "conversation.item.truncated") and "transcript" in event:
            self.set_text(event["item_id"], event["transcript"])
        elif kind == "conversation.item.deleted":
            self._items.pop(event["item_id"], None)
            self._texts.pop(event["item_id"], None)

    def add(self, item: Item) -> None:
        self._items[item["id"]] = item

    def set_text(self, item_id: str, text: str) -> None:
        """What was really said or heard, which overrules the item's own content."""
        self._texts[item_id] = text

    def items(self) -> list[Item]:
        """In order, and in the form that `conversation.item.create` takes."""
        items = []
        for item in self._items.values():
            if item["type"] != "message":
                if item.get("status") not in ("in_progress", "incomplete"):
                    items.append({key: item[key] for key in _TOOL_FIELDS if key in item})
            elif text := self._texts.get(item["id"], _text_of(item)).strip():
                items.append(message(item["id"], item["role"], text))
        return items


def message(item_id: str, role: str, text: str) -> Item:
    content = [{"type": _CONTENT_TYPES[role], "text": text}]
    return {"id": item_id, "type": "message", "role": role, "content": content}


def _text_of(item: Item) -> str:
    parts = item.get("content") or ()
    return " ".join(part.get("text") or part.get("transcript") or "" for part in parts)
