"""Gathers a telephone caller's keys into turns."""

import math
import re

from antiphon.engine.session.context import SessionContext

_MOST_KEYS = 64
_ASKS_FOR_HASH = re.compile(r"#|\b(pound|hash) (key|sign|button)|\b(then|by) (pound|hash)\b", re.I)
_WAIT_FOR_HASH_S = 10.0


class Keypad:
    """Owns the keys that are not yet in the conversation. A run ends with # or with a pause."""

    def __init__(self, context: SessionContext) -> None:
        self.deadline = math.inf
        self._context = context
        self._keys = ""

    @property
    def in_use(self) -> bool:
        return bool(self._keys)

    def press(self, key: str) -> None:
        self._keys = (self._keys + key)[:_MOST_KEYS]
        self.deadline = self._context.now() + (0 if key == "#" else self._wait_s())

    def take(self) -> str | None:
        """The words for a run of keys, once it has ended."""
        if self._context.now() < self.deadline:
            return None
        text = f"(Pressed on the keypad: {self._keys})"
        self._keys = ""
        self.deadline = math.inf
        return text

    def _wait_s(self) -> float:
        """A caller who was told to end with # may stop to look up the rest of a long number."""
        wait_s = self._context.config.keypad_wait_s
        messages = reversed(self._context.conversation.messages())
        prompt = next((each.text for each in messages if each.role == "assistant"), "")
        return max(wait_s, _WAIT_FOR_HASH_S) if _ASKS_FOR_HASH.search(prompt) else wait_s
