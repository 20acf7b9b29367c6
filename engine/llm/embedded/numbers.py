"""Mends long numbers in a small model's tool call, since it miscopies or invents one at times."""

import json
import re
from dataclasses import replace
from difflib import SequenceMatcher

from antiphon.engine.llm import window
from antiphon.engine.llm.base import ChatRequest, ToolCall

# Seven digits or more, as in a phone or account number. Shorter ones are often worked out.
_NUMBER = re.compile(r"\d(?:[ ()-]{0,2}\d){6,40}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d-\d\d-\d{4}")
_MOST_COMPARED = 20


def with_numbers_as_said(call: ToolCall, request: ChatRequest) -> ToolCall:
    """A number that is nowhere in the request becomes the caller's that it most resembles."""
    # Run together, since a caller may give a number in groups, over several turns.
    known = _digits(" ".join(window.texts(request)))
    turns = (message.text for message in reversed(request.messages) if message.role == "user")
    numbers = (number for text in turns for number in _NUMBER.findall(text))
    said = [number for number in numbers if not _DATE.search(number)][:_MOST_COMPARED]

    def mend(found: re.Match[str]) -> str:
        written = _digits(found[0])
        with_prefix = any(_adds_country_code(written, _digits(number)) for number in said)
        # A round number is an amount that was said in words, and a date is often worked out.
        worked_out = written.endswith("000") or _DATE.search(found[0])
        if not said or written in known or worked_out or with_prefix:
            return found[0]
        nearest = max(said, key=lambda each: SequenceMatcher(None, _digits(each), written).ratio())
        digits = _digits(nearest)
        if len(digits) != len(written):
            return digits if found[0].isdigit() else nearest
        places = iter(digits)
        return re.sub(r"\d", lambda _: next(places), found[0])

    arguments = json.loads(call.arguments)
    if not isinstance(arguments, dict):
        return call
    mended = {
        name: _NUMBER.sub(mend, value) if isinstance(value, str) else value
        for name, value in arguments.items()
    }
    return call if mended == arguments else replace(call, arguments=json.dumps(mended))


def _adds_country_code(written: str, said: str) -> bool:
    """The code may take the place of a leading zero."""
    return len(written) > len(said) and written.endswith(said.lstrip("0"))


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)
