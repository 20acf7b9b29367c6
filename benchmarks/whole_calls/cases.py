"""Reads the businesses, and the calls that are placed to them."""

import re
import tomllib
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any

SETS = ("main", "held-out")


@dataclass(frozen=True)
class Business:
    instructions: str
    greeting: str
    tools: dict[str, dict[str, Any]]

    @property
    def today(self) -> date:
        stated = re.findall(r"Today is \w+, (\w+ \d+, \d+)", self.instructions)[0]
        return datetime.strptime(stated, "%B %d, %Y").date()


@dataclass(frozen=True)
class Fact:
    """A value that the caller knows. topics.toml explains the other fields."""

    value: Any
    said: str | None
    kind: str
    asked: str
    told: str
    label: str = ""
    cue: str = ""
    options: dict[str, str] = field(default_factory=dict)
    is_usual: bool = False


@dataclass(frozen=True)
class Twist:
    at: str
    say: str
    facts: dict[str, Fact]
    agrees: bool = False
    declines: bool = False


@dataclass(frozen=True)
class Case:
    name: str
    business: Business
    action: str
    opening: str
    facts: dict[str, Fact]
    twist: Twist | None
    spoken: bool = False


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))


_TOPICS = _read("topics")
_FACTS = {
    key: each for name, each in _TOPICS["facts"].items() for key in [name, *each.get("also", ())]
}
ACTIONS: dict[str, str] = _TOPICS["actions"]
WISHES: dict[str, str] = _TOPICS["wishes"]


def load_cases(which: str) -> list[Case]:
    businesses = [Business(**entry) for entry in _read("businesses").values()]
    cases = []
    for name, entry in _read("calls")[which].items():
        (business,) = (each for each in businesses if entry["action"] in each.tools)
        facts = _facts(entry.pop("facts", {}))
        for key in business.tools[entry["action"]].get("properties", ()):
            if key not in facts:
                facts[key] = _fact(key, _FACTS[key]["usual"], is_usual=True)
        if twist := entry.pop("twist", None):
            twist = Twist(**twist | {"facts": _facts(twist.get("facts", {}))})
        cases.append(Case(name, business, facts=facts, twist=twist, **entry))
    return cases


def _facts(entries: dict[str, Any]) -> dict[str, Fact]:
    return {key: _fact(key, entry) for key, entry in entries.items()}


def _fact(key: str, entry: Any, is_usual: bool = False) -> Fact:
    value, said = entry if isinstance(entry, list) else (entry, None)
    topic = {name: each for name, each in _FACTS[key].items() if name not in ("also", "usual")}
    return Fact(value, said, is_usual=is_usual, **topic)
