"""Reads agents' files. A mistake is reported with its line, its key and what would mend it."""

import os
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from antiphon.engine.errors import SetupError
from antiphon.engine.runtime.text_files import read_text
from antiphon.realtime.agents.schema import NOT_KEYS, TABLES, AgentTable, variables_in

Place = tuple[str | int, ...]
"""The way to a value, such as ("tool", 0, "url")."""

_NAMES_A_FILE = re.compile(r"(\S+|[^.\n]*[\w)])\.(md|txt)", re.I)
_SHORTEST_SECRET = 6
"""A shorter variable, such as a port, would also match harmless text."""
_MENDS = {
    "missing": "this key is required; add it",
    "model_type": "must be a table; write [{key}] on a line of its own, and its keys below",
    "tuple_type": "must be a list, in square brackets",
    "string_type": "must be text; put it in quotes",
}


@dataclass(frozen=True)
class AgentFile:
    path: Path
    text: str
    table: AgentTable

    @property
    def key(self) -> str:
        return str(self.path.resolve())

    @property
    def name(self) -> str:
        return self.table.name or self.path.stem

    def beside(self, name: str) -> Path:
        return self.path.parent / os.path.expanduser(name)

    def mistake(self, place: Place, mend: object) -> SetupError:
        return SetupError(_located(self.path, self.text, place, str(mend)))

    def instructions(self) -> str | None:
        if "instructions" not in self.table.model_fields_set:
            return None
        if not _NAMES_A_FILE.fullmatch(self.table.instructions):
            return self.table.instructions.strip()
        try:
            return read_text(self.beside(self.table.instructions)).strip()
        except SetupError as error:
            raise self.mistake(("instructions",), error) from None

    def without_secrets(self, text: str) -> str:
        """A service may quote the key that it was sent, as in an error message."""
        for name in variables_in(self.text):
            if len(value := os.environ.get(name, "").strip()) >= _SHORTEST_SECRET:
                text = text.replace(value, "****")
        return text


def read_agent_files(paths: Sequence[Path]) -> dict[str, AgentFile]:
    """These files and all that they hand off to, by their keys. Raises SetupError."""
    files: dict[str, AgentFile] = {}
    waiting = [path.expanduser() for path in paths]
    while waiting:
        file = read_agent_file(waiting.pop(0))
        if files.setdefault(file.key, file) is not file:
            continue
        for index, handoff in enumerate(file.table.handoff):
            if not (target := file.beside(handoff.to)).is_file():
                raise file.mistake(("handoff", index, "to"), f"there is no file {target}")
            waiting.append(target)
    return files


def read_agent_file(path: Path) -> AgentFile:
    text = read_text(path)
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{path} is not valid TOML: {error}") from None
    if not values:
        raise SetupError(f'{path} is empty; begin with instructions = "...", or run antiphon init')
    problems: list[tuple[Place, str]] = [
        ((key,), _unknown((key,))) for key in values if key in NOT_KEYS
    ]
    try:
        table = AgentTable.model_validate({k: v for k, v in values.items() if k not in NOT_KEYS})
    except ValidationError as error:
        problems += [(each["loc"], _mend(each)) for each in error.errors()]
    if problems:
        raise SetupError("\n".join(_located(path, text, *problem) for problem in problems))
    file = AgentFile(path, text, table)
    file.instructions()
    return file


def _mend(problem: ErrorDetails) -> str:
    place, kind = problem["loc"], problem["type"]
    if kind == "extra_forbidden":
        return _unknown(place)
    if kind == "tuple_type" and place[0] in TABLES and len(place) == 1:
        return f"there may be several, so write [[{place[0]}]], with two brackets"
    if kind == "string_pattern_mismatch":
        is_function = place[-1] == "python"
        return 'write "module:function"' if is_function else "use letters, digits, _ and - only"
    if kind in _MENDS:
        return _MENDS[kind].format(key=place[-1])
    return problem["msg"].removeprefix("Value error, ")


def _unknown(place: Place) -> str:
    *tables, key = (str(part) for part in place if not isinstance(part, int))
    at_top = [name for name in AgentTable.model_fields if name not in NOT_KEYS]
    known = list(TABLES[tables[-1]].model_fields) if tables else at_top
    if tables and key in at_top:
        return "this key belongs at the top of the file; move it above the first [table]"
    if near := get_close_matches(key.lower(), known, 1):
        return f"there is no such key; did you mean {near[0]}?"
    return f"there is no such key; there are: {', '.join(sorted(known))}"


def _located(path: Path, text: str, place: Place, mend: str) -> str:
    key = ".".join(part for part in place if isinstance(part, str))
    line = _line_of(text, place)
    return f"{path}{f', line {line}' if line else ''}: {key}: {mend}"


def _line_of(text: str, place: Place) -> int | None:
    """The line that gives this value, or else its table.

    tomllib keeps no positions, so this reads ever more of the file until the value appears.
    """
    lines = text.split("\n")
    found, deepest, start = None, 0, 1
    for end in range(1, len(lines) + 1):
        with suppress(tomllib.TOMLDecodeError):
            depth = _depth(tomllib.loads("\n".join(lines[:end])), place)
            if depth > deepest:
                found, deepest = start, depth
            start = end + 1
        if deepest == len(place):
            break
    return found


def _depth(values: Any, place: Place) -> int:
    for depth, part in enumerate(place):
        try:
            values = values[part]
        except (LookupError, TypeError):
            return depth
    return len(place)
