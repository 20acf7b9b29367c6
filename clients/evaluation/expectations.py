"""Compares what an agent did in one turn with what its script expects. Pure."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from antiphon.clients.evaluation.script import Expect


@dataclass(frozen=True)
class ToolCallMade:
    name: str
    arguments: str


@dataclass(frozen=True)
class Observed:
    """All that happened from the start of one of the caller's turns to the start of the next."""

    transcript: str = ""
    said: str = ""
    """Only the words that the caller heard."""
    calls: tuple[ToolCallMade, ...] = ()
    failures: tuple[str, ...] = ()
    interrupted: bool = False
    """Whether this turn cut a reply short."""
    hung_up: bool = False
    longest_silence_s: float | None = None


def misses(expect: Expect, seen: Observed) -> Iterator[str]:
    yield from seen.failures
    replied = bool(seen.said.strip() or seen.calls)
    if replied != expect.reply and not (seen.hung_up and expect.reply):
        unheard = "" if seen.transcript or seen.failures else ", and the server heard no words"
        yield "there was a reply" if replied else f"there was no reply{unheard}"
    for phrase in expect.said:
        if not contains(seen.said, phrase):
            yield f"{phrase!r} was not said"
    for phrase in expect.not_said:
        if contains(seen.said, phrase):
            yield f"{phrase!r} was said"
    if expect.call and not any(_is_expected(tool_call, expect) for tool_call in seen.calls):
        yield f"{expect.call} was not called" + (
            f" with {expect.arguments}" * bool(expect.arguments)
        )
    for tool_call in seen.calls:
        if tool_call.name in expect.not_called:
            yield f"{tool_call.name} was called"
    if expect.interrupted not in (None, seen.interrupted):
        yield "the reply was interrupted" if seen.interrupted else "no reply was interrupted"
    if expect.hang_up != seen.hung_up:
        yield "the agent hung up" if seen.hung_up else "the agent did not hang up"
    if expect.max_silence_s is not None:
        if seen.longest_silence_s is None:
            yield "nothing was audible"
        elif seen.longest_silence_s > expect.max_silence_s:
            yield f"there was a silence of {seen.longest_silence_s:.1f} s"


def contains(text: str, phrase: str) -> bool:
    """Whole words, whatever their case and punctuation. `a|b` means either."""
    words = f" {_normalized(text)} "
    options = filter(None, map(_normalized, phrase.split("|")))
    # Digits may be grouped in any way, but "2" is not found in "12".
    patterns = (re.sub(r"(?<=\d) ?(?=\d)", " ?", option) for option in options)
    return any(re.search(f" {pattern} ", words) for pattern in patterns)


def _normalized(text: str) -> str:
    # Chinese and Japanese have no spaces to match on.
    single = r"\u3040-\u30ff\u3400-\u9fff"
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(re.findall(rf"\d+|[{single}]|[^\W\d{single}]+", folded))


def _is_expected(tool_call: ToolCallMade, expect: Expect) -> bool:
    try:
        given = dict(json.loads(tool_call.arguments or "{}"))
    except (ValueError, TypeError):
        given = {}
    return tool_call.name == expect.call and all(
        name in given and contains(str(given[name]), phrase)
        for name, phrase in expect.arguments.items()
    )
