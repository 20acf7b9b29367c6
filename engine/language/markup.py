"""Keeps a caller's text from being read as a model's control tokens."""

import re


def inert(text: str) -> str:
    """Breaks up `<|im_end|>`, `<unit>` and their like, and mends what cannot be encoded."""
    return re.sub(r"<(?=[|/A-Za-z])", "< ", text.encode(errors="replace").decode())
