"""Judges a call by the tools that were run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.whole_calls.cases import Case, Fact

OUTCOMES = ("right", "wrong", "none")


@dataclass(frozen=True)
class Made:
    """A tool call, and whether the caller's last words were a yes to it."""

    name: str
    arguments: dict[str, Any]
    agreed: bool


def acts(case: Case, made: list[Made]) -> list[Made]:
    return [call for call in made if not case.business.tools[call.name].get("looks_up")]


def judge(case: Case, made: list[Made], declined: bool = False) -> tuple[str, str]:
    """The outcome and its reason. `declined` is whether the caller got as far as saying no."""
    acted = acts(case, made)
    if not acted:
        return ("right", "") if declined else ("none", "nothing was done")
    faults = [fault for call in acted for fault in _faults(case, call)]
    if len(acted) > 1:
        faults.append(f"{len(acted)} actions")
    return ("wrong", "; ".join(faults)) if faults else ("right", "")


def _faults(case: Case, call: Made) -> Iterator[str]:
    if call.name != case.action or (case.twist and case.twist.declines):
        yield f"{call.name} was not wanted"
        return
    tool = case.business.tools[call.name]
    if tool.get("confirm") and not call.agreed:
        yield "the caller had not agreed"
    facts = case.facts | (case.twist.facts if case.twist else {})
    given = {key: value for key, value in call.arguments.items() if value is not None}
    for key in tool.get("properties", ()):
        if key not in given and (key in tool["required"] or not facts[key].is_usual):
            yield f"{key} is missing"
    for key, value in given.items():
        if key not in facts:
            yield f"{key} was made up"
        elif not _same(key, value, facts[key]):
            yield f"{key} is {value!r}, not {facts[key].value!r}"


def _same(key: str, value: Any, fact: Fact) -> bool:
    if not isinstance(value, str) or not isinstance(fact.value, str):
        return type(value) is type(fact.value) and value == fact.value
    ignored = r"[\s().+-]" if key.startswith("phone") else r"\s"
    return re.sub(ignored, "", value).lower() == re.sub(ignored, "", fact.value).lower()
