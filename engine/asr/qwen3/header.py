"""Takes Qwen3-ASR's `language English<asr_text>` header off the front of its deltas."""

from antiphon.engine.asr.base import PostProcessor

_OPENING = "language "
_TAG = "<asr_text>"
_LONGEST_HEADER = 50


class Qwen3Header(PostProcessor):
    """Holds text back only while it could still be a header.

    The model writes none when its language is forced, and a caller may well begin with the word
    "language". So whatever is not a whole header, in time, goes out untouched.
    """

    def __init__(self) -> None:
        self._held = ""
        self._decided = False

    def push(self, delta: str) -> str:
        if self._decided:
            return delta
        self._held += delta
        text = self._held.lstrip()
        # Only this much is judged, so the verdict cannot depend on how the deltas were cut.
        head = text[:_LONGEST_HEADER].partition("\n")[0]
        if head.startswith(_OPENING) and _TAG in head:
            header, _, self._held = text.partition(_TAG)
            name = header.removeprefix(_OPENING).strip()
            self.language = None if name in ("", "None") else name
        elif (
            head == text
            and len(head) < _LONGEST_HEADER
            and _OPENING.startswith(head[: len(_OPENING)])
        ):
            return ""
        return self.flush()

    def flush(self) -> str:
        held = self._held
        self._held = ""
        self._decided = True
        return held
