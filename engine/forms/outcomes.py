"""Reads from a tool's JSON result how its call went, in the ways that APIs commonly say so."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

_DEEPEST = 3
_VERDICTS = ("ok", "success", "succeeded", "available", "done")
_ACTIONS = ("sent", "booked", "paid", "confirmed", "cancelled", "saved", "created", "updated")
_SAYS_DONE = re.compile(
    rf"((?!no|never|cannot|already|fully)\w+ ){{0,2}}"
    rf"({'|'.join(_ACTIONS)}|done|ok|success(ful)?|queued|scheduled|completed?)(\.|$)",
    re.I,
)
"""A result that opens with "Payment sent." has worked, whatever follows."""
_STATUS = re.compile(r"(status|state|code|result|outcome)$", re.I)
_PART_OF_ADDRESS = re.compile(r"city|street|zip|postal|country", re.I)
_REMARK = re.compile(r"(message|msg|reason|details?)$", re.I)
_UNFINISHED = re.compile(r"pending|await|processing|in.progress|requires|on.hold", re.I)


class Outcome(Enum):
    DONE = auto()
    FAILED = auto()
    OPEN = auto()
    """There is no answer yet, or the answer says that the matter is still under way."""


def outcome_of(result: Any) -> Outcome | str:
    """The outcome, or else the words that must be read to know it."""
    if isinstance(result, str):
        return Outcome.DONE if _SAYS_DONE.match(result) else result
    if result is False:
        return Outcome.FAILED
    fields = list(_fields(result, 0))
    statuses = [value for key, value in fields if _STATUS.search(key)]
    if any(_is_failure(key.lower(), value) for key, value in fields):
        return Outcome.FAILED
    if any(isinstance(each, str) and _UNFINISHED.search(each) for each in statuses):
        return Outcome.OPEN
    if any(key.lower() in _VERDICTS + _ACTIONS and value is True for key, value in fields):
        return Outcome.DONE
    # Other fields, such as "has_wifi": false, say nothing of how the call went.
    remarks = [value for key, value in fields if _REMARK.search(key)]
    words = [each for each in statuses if isinstance(each, str) and not re.search(r"\d", each)]
    said = ". ".join(words or [each for each in remarks if isinstance(each, str)])
    return outcome_of(said) if said else Outcome.DONE


def _is_failure(key: str, value: Any) -> bool:
    if key in ("error", "errors", "error_message", "failed"):
        return bool(value)
    if key in ("status", "status_code", "code") and type(value) is int:
        return 400 <= value < 600
    return value is False and key in (*_VERDICTS, "sent", "booked")


def _fields(value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """Those of an object and of the objects inside it. A list holds findings, and no verdict."""
    for key, each in value.items() if isinstance(value, dict) and depth < _DEEPEST else ():
        # Beside a city, a state is a place.
        if not (key.lower() == "state" and any(_PART_OF_ADDRESS.search(other) for other in value)):
            yield key, each
        yield from _fields(each, depth + 1)
