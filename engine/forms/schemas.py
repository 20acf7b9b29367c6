"""Reads a tool's JSON Schema, and checks a value against it. A client may send any schema."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from antiphon.engine.errors import InvalidInput

Schema = dict[str, Any]

MOST_NODES = 5000
MOST_DEPTH = 32
_PATTERN_TIMEOUT_S = 0.02
_LONGEST_PATTERN = 1000


def inlined(schema: Schema) -> Schema:
    """The schema with each reference replaced by what it names, or InvalidInput if it is too big.

    A few kilobytes of references can stand for millions of nodes. A reference to an enclosing
    schema, or to another document, stands for any value.
    """
    count = 0

    def walk(node: Any, depth: int, within: tuple[str, ...]) -> Any:
        nonlocal count
        count += 1
        if count > MOST_NODES or depth > MOST_DEPTH:
            raise InvalidInput(
                f"a tool's schema may have {MOST_NODES} parts and {MOST_DEPTH} levels, counted "
                "through its references"
            )
        if isinstance(node, list):
            return [walk(each, depth + 1, within) for each in node]
        if not isinstance(node, dict):
            return node
        rest = dict(node)
        if isinstance(reference := rest.get("$ref"), str):
            del rest["$ref"]
            named = {} if reference in within else _named(schema, reference)
            return walk(named | rest, depth + 1, (*within, reference))
        return {key: walk(each, depth + 1, within) for key, each in rest.items()}

    used = {key: each for key, each in schema.items() if key not in ("$defs", "definitions")}
    result: Schema = walk(used, 0, ("#",))
    return result


def _named(root: Schema, reference: str) -> Schema:
    node: Any = root if reference.startswith("#/") else {}
    for key in reference.split("/")[1:]:
        node = node.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else {}
    return node if isinstance(node, dict) else {}


def without_null(schema: Any) -> Schema:
    """An optional value is often written as "this or null". This gives the first half."""
    if not isinstance(schema, dict):
        return {}
    for key in ("anyOf", "oneOf", "allOf"):
        if isinstance(kinds := schema.get(key), list):
            kinds = [
                each for each in kinds if isinstance(each, dict) and each.get("type") != "null"
            ]
            rest = {name: each for name, each in schema.items() if name != key}
            if kinds and all("const" in each for each in kinds):
                return rest | {"enum": [each["const"] for each in kinds]}
            return without_null(kinds[0]) | rest if kinds else rest
    if isinstance(types := schema.get("type"), list):
        return schema | {"type": next((each for each in types if each != "null"), "null")}
    return schema


def _pattern(validator: Any, pattern: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    """Unlike `re`, `regex` can give up on a pattern that would run for ever."""
    if isinstance(value, str) and len(pattern) <= _LONGEST_PATTERN:
        with suppress(TimeoutError):
            if regex.search(pattern, value, timeout=_PATTERN_TIMEOUT_S):
                return
        yield ValidationError("the value does not match the pattern")


_Validator = validators.extend(
    Draft202012Validator, {"pattern": _pattern, "patternProperties": lambda *_: None}
)


def fits(value: Any, schema: Schema) -> bool:
    """`schema` has been inlined. One that is itself malformed rules nothing out."""
    try:
        # With a registry of its own, the validator fetches nothing.
        return bool(_Validator(schema, registry=Registry()).is_valid(value))
    except Exception:  # A malformed schema can raise nearly anything.
        return True
