"""The questions that the reader can answer about one message of a call.

The reader was trained on this very wording, so a change here needs it trained again.
"""

import re
from typing import Literal, NamedTuple

Speaker = Literal["caller", "agent"]

_LONGEST_DESCRIPTION = 140


class Query(NamedTuple):
    question: str
    text: str
    before: str = ""
    """What the other side said just before `text`. "Four" means little without it."""


AGREES = "caller agrees"
"""Yes for a clear go-ahead, no for a refusal or a correction, and otherwise neither."""
DROPS = "caller gives up the request"
LEAVES = "caller wants end call: Hang up when the caller says goodbye"
WANTS_REPEAT = "caller wants a detail read back"
SEEKS_CONSENT = "agent asks to go ahead"
CLAIMS = "agent says it is done"
FAILED = "result is a failure"
CHANGES = "tool changes something"
DEMANDS_CONSENT = "rule demands confirmation"


def words_of(name: str) -> str:
    """`pickupDate`, `pickup_date` and `pickup-date` all become "pickup date"."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced)).lower()


def titled(name: str, description: str = "") -> str:
    """How a tool or an argument appears in a question."""
    about = " ".join(description[:_LONGEST_DESCRIPTION].split()).rstrip(".")
    return f"{words_of(name)}: {about}" if about else words_of(name)


def wants(speaker: Speaker, tool: str) -> str:
    """Whether the caller asks for what this tool does, or the agent proposes it."""
    return f"{speaker} wants {tool}"


def reports(tool: str) -> str:
    """Whether what the agent says is done is what this tool does."""
    return f"agent reports {tool}"


def gives(speaker: Speaker, argument: str) -> str:
    """Whether the message holds this argument's value, and where."""
    return f"{speaker} gives {argument}"


def picks(speaker: Speaker, argument: str, option: str) -> str:
    return f"{speaker} picks {words_of(option) or option} for {argument}"


def sets(speaker: Speaker, argument: str) -> str:
    """Yes if the message makes this flag true, no if it makes it false, and otherwise neither."""
    return f"{speaker} sets {argument}"


def asks_for(field: str) -> str:
    """Whether the caller asks for this field of a tool's result."""
    return f"caller asks for {words_of(field)}"
