"""Mends long numbers in a small model's tool call, since it miscopies a digit now and then."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from antiphon.engine.llm import window
from antiphon.engine.llm.base import ChatRequest, ToolCall

# Seven digits or more, as in a phone or account number. Shorter ones are often worked out.
_NUMBER = re.compile(r"\d(?:[ ()-]{0,2}\d){6,}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d-\d\d-\d{4}")


def with_numbers_as_said(call: ToolCall, request: ChatRequest) -> ToolCall:
    """A number that is nowhere in the request becomes the caller's that it most resembles."""
    known = " ".join(_digits(n) for text in window.texts(request) for n in _NUMBER.findall(text))
    turns = (message.text for message in reversed(request.messages) if message.role == "user")
    said = [_digits(number) for text in turns for number in _NUMBER.findall(text)]

    def mend(found: re.Match[str]) -> str:
        written = _digits(found[0])
        if written in known or _DATE.search(found[0]):
            return found[0]
        digits = iter(_nearest(written, said))
        return re.sub(r"\d", lambda _: next(digits), found[0])

    arguments = json.loads(call.arguments)
    if not isinstance(arguments, dict):
        return call
    mended = {
        name: _NUMBER.sub(mend, value) if isinstance(value, str) else value
        for name, value in arguments.items()
    }
    return call if mended == arguments else replace(call, arguments=json.dumps(mended))


def _nearest(written: str, said: Sequence[str]) -> str:
    """The number of the same length that agrees in most places, if that is over half of them."""

    def agreement(number: str) -> int:
        return sum(map(str.__eq__, number, written)) if len(number) == len(written) else 0

    best = max(said, key=agreement, default=written)
    return best if agreement(best) > len(written) / 2 else written


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)
