"""The entries of a conversation."""

import secrets
from dataclasses import dataclass
from typing import Literal, NamedTuple

from antiphon.engine.tts.speech import Word

Kind = Literal["user", "assistant", "system", "call", "result"]
Status = Literal["in_progress", "completed", "incomplete"]


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


def message_id(response_id: str) -> str:
    """Clients work out a reply's item from its response, so this form must not change."""
    return f"item_{response_id}"


class Playhead(NamedTuple):
    item_id: str
    played_s: float


@dataclass(frozen=True)
class Item:
    id: str
    kind: Kind
    text: str = ""
    """A message's words, a call's JSON arguments or a tool's result."""
    status: Status = "completed"
    spoken: bool = False
    call_id: str = ""
    name: str = ""
    words: tuple[Word, ...] = ()
    """Every word of the assistant's that was sent, of which `text` has those that were heard."""
    duration_s: float = 0.0
    acknowledged_s: float = 0.0
    was_cut: bool = False
    cue: str = ""
    """Stands in for empty text in the prompt, and is never shown."""
    over: Playhead | None = None
    """For a caller's turn, the reply that was playing when it began."""

    @property
    def is_partial(self) -> bool:
        """Whether the assistant had more to say than `text`."""
        sent = "".join(word.text for word in self.words)
        return self.status == "incomplete" or (self.was_cut and self.text != sent)


def heard_text(words: tuple[Word, ...], heard_s: float) -> str:
    """A word counts once half of it has played."""
    if heard_s <= 0:
        return ""
    return "".join(word.text for word in words if (word.start_s + word.end_s) / 2 <= heard_s)
