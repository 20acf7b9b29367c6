"""JSON from a client, counted before it is looked into.

Parsing and validating happen on the event loop, where every other call waits for them.
"""

from typing import Any

from pydantic_core import from_json

_MOST_VALUES = 50_000
_MOST_FIELDS = 1_000
_MOST_SEPARATORS = 200_000


class TooManyValues(ValueError):
    """Its message is the limit, such as "at most 10 values"."""


def read_json(data: bytes) -> Any:
    """Raises TooManyValues, or another ValueError if it is not JSON."""
    # A rough count, which takes in the commas of texts too, keeps the parsing itself short.
    if len(data) > _MOST_SEPARATORS and _separators(data) > _MOST_SEPARATORS:
        raise TooManyValues(f"at most {_MOST_SEPARATORS} commas and brackets")
    # This parser also refuses deep nesting and broken surrogates.
    value = from_json(data, allow_inf_nan=False, cache_strings=False)
    if len(data) > _MOST_FIELDS:
        _count(value)
    return value


def _separators(data: bytes) -> int:
    """In a long text, `replace` finds a byte several times faster than `count` does."""
    shortened = (data.replace(mark, b"", _MOST_SEPARATORS + 1) for mark in (b",", b"[", b"{"))
    return sum(len(data) - len(each) for each in shortened)


def _count(root: Any) -> None:
    count = 0
    unvisited = [root]
    while unvisited:
        value = unvisited.pop()
        if isinstance(value, dict):
            if len(value) > _MOST_FIELDS:
                raise TooManyValues(f"at most {_MOST_FIELDS} fields in one object")
            value = value.values()
        elif not isinstance(value, list):
            continue
        count += len(value)
        if count > _MOST_VALUES:
            raise TooManyValues(f"at most {_MOST_VALUES} values")
        unvisited += value
