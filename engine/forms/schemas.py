"""Reads a tool's JSON Schema, and checks a value against it. A client may send any schema."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from antiphon.engine.errors import InvalidInput

Schema = dict[str, Any]

MOST_NODES = 30_000
MOST_DEPTH = 100
LONGEST_PATTERN = 600
_PATTERN_TIMEOUT_S = 0.02


def inlined(schemas: Iterable[Schema]) -> list[Schema]:
    """Each schema with its references replaced by what they name, or InvalidInput if too big.

    A few kilobytes of references can stand for millions of nodes. A reference to an enclosing
    schema, or to another document, stands for any value.
    """
    count = 0

    def walk(node: Any, root: Schema, depth: int, within: tuple[str, ...]) -> Any:
        nonlocal count
        count += 1
        if count > MOST_NODES or depth > MOST_DEPTH:
            raise InvalidInput(
                f"the tools' schemas may have {MOST_NODES} parts in all and {MOST_DEPTH} levels, "
                "counted through their references"
            )
        if isinstance(node, list):
            return [walk(each, root, depth + 1, within) for each in node]
        if not isinstance(node, dict):
            return node
        if isinstance(pattern := node.get("pattern"), str) and len(pattern) > LONGEST_PATTERN:
            raise InvalidInput(f"a schema's pattern may have {LONGEST_PATTERN} characters")
        if isinstance(reference := node.get("$ref"), str):
            named = {} if reference in within else _named(root, reference)
            rest = _without(node, "$ref")
            return walk(named | rest, root, depth + 1, (*within, reference))
        return {key: walk(each, root, depth + 1, within) for key, each in node.items()}

    return [walk(_without(root, "$defs", "definitions"), root, 0, ("#",)) for root in schemas]


def _without(schema: Schema, *keys: str) -> Schema:
    return {key: each for key, each in schema.items() if key not in keys}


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
            rest = _without(schema, key)
            if kinds and all("const" in each for each in kinds):
                return rest | {"enum": [each["const"] for each in kinds]}
            return without_null(kinds[0]) | rest if kinds else rest
    if isinstance(types := schema.get("type"), list):
        return schema | {"type": next((each for each in types if each != "null"), "null")}
    return schema


def _pattern(validator: Any, pattern: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    """Unlike `re`, `regex` can give up on a pattern that would run for ever."""
    if isinstance(value, str):
        with suppress(TimeoutError):
            if regex.search(pattern, value, timeout=_PATTERN_TIMEOUT_S):
                return
        yield ValidationError("the value does not match the pattern")


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {"pattern": _pattern, "patternProperties": lambda *_: None}
)


def fits(value: Any, schema: Schema) -> bool:
    """`schema` has been inlined. One that is itself malformed rules nothing out."""
    try:
        # With a registry of its own, the validator fetches nothing.
        return bool(_Validator(schema, registry=Registry()).is_valid(value))
    except Exception:  # A malformed schema can raise nearly anything.
        return True
