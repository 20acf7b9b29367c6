"""Why an endpoint did not give a reply, in words that are safe to show."""

import json
import re
from collections.abc import Iterable
from typing import Any

from antiphon.engine.errors import StageError

_LONGEST_READ = 4000
_LONGEST_SHOWN = 300
_SHORTEST_PRIVATE = 8
_KEY = re.compile(r"\b(sk|key|hf|gsk|xai)[-_][\w*.-]{4,}")
_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|maximum context|too many tokens|prompt is too long"
    r"|input token count|reduce the length",
    re.I,
)


class Refusal(StageError):
    """A failed request. Its message is safe to show, but the endpoint's `reason` may not be."""

    def __init__(self, message: str, status: int | None = None, reason: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason

    @property
    def is_passing(self) -> bool:
        """Whether the same request may well succeed a moment later."""
        return self.status is None or self.status in (408, 409, 429) or self.status >= 500

    @property
    def may_be_loading(self) -> bool:
        """Whether the server may only be starting. llama.cpp then answers 503, and vLLM nothing."""
        return self.status in (None, 502, 503, 504)

    @property
    def is_overflow(self) -> bool:
        return self.status == 413 or (self.status != 429 and bool(_OVERFLOW.search(self.reason)))

    def explained(self, private: Iterable[str]) -> "Refusal":
        """A copy whose message gives the reason, less any key or `private` text that it quotes."""
        if self.status == 401:
            return Refusal(f"{self} (the key was refused)", self.status, self.reason)
        reason = self.reason
        for text in sorted(private, key=len, reverse=True):
            if len(text) >= _SHORTEST_PRIVATE:
                reason = reason.replace(text, "...").replace(json.dumps(text)[1:-1], "...")
        reason = " ".join(_KEY.sub("...", reason).split())
        reason = "".join(filter(str.isprintable, reason))[:_LONGEST_SHOWN]
        return Refusal(f"{self} ({reason})" if reason else str(self), self.status, self.reason)


def refusal_of(status: int, body: bytes) -> Refusal:
    try:
        reason = reason_in(json.loads(body))
    except (ValueError, TypeError, RecursionError):
        text = body[:_LONGEST_READ].decode(errors="replace")
        reason = "" if text.lstrip().startswith("<") else text
    return Refusal(f"the endpoint answered HTTP {status}", status, reason)


def reason_in(error: Any) -> str:
    """The message in any of the shapes that servers give their errors."""
    if isinstance(error, list):
        return "; ".join(map(reason_in, error))[:_LONGEST_READ]
    if not isinstance(error, dict):
        return str(error or "")[:_LONGEST_READ]
    words = next((error[k] for k in ("error", "message", "detail", "msg") if error.get(k)), "")
    reason = reason_in(words)
    # OpenRouter's own message says only that the provider failed, and quotes the provider here.
    if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
        reason = f"{reason}: {metadata['raw']}"[:_LONGEST_READ]
    # The field at fault may be named only beside the message.
    field = error.get("param") or ".".join(map(str, error.get("loc") or ()))
    return f"{field}: {reason}" if field and str(field) not in reason else reason
