"""Keeps a model's reasoning out of what is spoken."""

OPENING_TAG = "<think>"
_CLOSING_TAG = "</think>"


class ReasoningFilter:
    """Owns the text of one reply that may yet turn out to be reasoning."""

    def __init__(self, unopened: bool = False, under_way: bool = False) -> None:
        """Some templates put the opening tag in the prompt. Such a reply is `unopened`.

        Leading space is dropped, unless the reply is already `under_way`.
        """
        self._thinking = unopened
        self._held = ""
        self._speaking = under_way
        self.saw_lone_close = False

    def push(self, delta: str) -> str:
        text = self._held + delta
        self._held = ""
        if _CLOSING_TAG in text:
            thought, _, text = text.rpartition(_CLOSING_TAG)
            self.saw_lone_close |= OPENING_TAG not in thought
            self._thinking = False
        if not self._speaking:
            text = text.lstrip()
        if self._thinking:
            self._held = text
            return ""
        start = text.find(OPENING_TAG)
        self._thinking = start >= 0
        if not self._thinking:
            start = _start_of_partial_tag(text)
        self._held = text[start:]
        self._speaking |= start > 0
        return text[:start]

    def finish(self) -> str:
        """What was held back and proved to be speech."""
        return "" if self._held.startswith(OPENING_TAG) else self._held


def _start_of_partial_tag(text: str) -> int:
    start = text.rfind("<")
    if start >= 0 and (
        OPENING_TAG.startswith(text[start:]) or _CLOSING_TAG.startswith(text[start:])
    ):
        return start
    return len(text)
