"""Decides whether the caller has agreed to a tool call. It is pure, and knows only the history.

A tool that is marked `confirm` may be called when all of these hold:

1. The last thing in the history is the caller's clear yes.
2. Just before it, the agent asked to go ahead, and the caller had heard that question.
3. The agent has said each of the call's values aloud, and nobody has changed it since.

Here the call is `book(day="Friday", people=5)`:

    agent    "Four people on Friday. Shall I book it?"    states day; contradicts people; asks
    caller   "Yes, but five people."                      states people
    agent    "Five, then. Shall I book it?"               states people; asks
    caller   "Yes."                                       agrees

After the second line the call is refused, since only the caller has said "five". After the fourth
it is allowed: "Friday" was heard in the first line and still stands. Once it is made, the call is
itself the last thing in the history, so one yes cannot be used twice.

`engine/forms/gate.py` works out what each message states, contradicts, asks and agrees to.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Turn:
    """One message, as it bears on one proposed call. A value is named by its argument."""

    speaker: Literal["caller", "agent", "tool"]
    """A "tool" turn is an earlier call of the same tool."""
    states: frozenset[str] = frozenset()
    """The call's values that it says. Of the agent's words, only those that were played count."""
    contradicts: frozenset[str] = frozenset()
    """The arguments to which it gives some other value."""
    asks: bool = False
    """The agent asks to go ahead, and was not cut off before the end of the question."""
    agrees: bool = False
    early: bool = False
    """The caller began to speak before the agent's question had been played."""


def unheard(arguments: frozenset[str], turns: Sequence[Turn]) -> frozenset[str]:
    """The arguments whose values the caller has not heard since they last changed."""
    heard: frozenset[str] = frozenset()
    for turn in turns:
        if turn.speaker == "agent":
            heard |= turn.states
        heard -= turn.contradicts
    return arguments - heard


def consented(arguments: frozenset[str], turns: Sequence[Turn]) -> bool:
    if len(turns) < 2:
        return False
    question, answer = turns[-2:]
    asked = question.speaker == "agent" and question.asks
    agreed = answer.speaker == "caller" and answer.agrees and not answer.early
    return asked and agreed and not unheard(arguments, turns)
