"""Finds the words that a recognizer should expect: names, and the terms of a trade. Pure."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from babel.dates import get_day_names, get_month_names

from antiphon.engine.language.number_words import is_number

_MOST_HINTS = 1000
_MOST_SEARCHED = 100_000
_WORD = re.compile(
    r"(?<!\w)(?:[^\W\d_]['’](?=[A-Z]))?[^\W\d_]{2,30}(?:['’-][^\W\d_]{2,30}){0,3}(?!\w)"
)
_SENTENCE_END = re.compile(r"(?<=[^\W\dA-Z]{3})[.!?]\s+|\n")
"""A full stop after "Dr" or an initial ends nothing."""
_LONGEST_LIST_ITEM = 3
_CALENDAR = frozenset(
    name.lower()
    for names in (get_day_names, get_month_names)
    for name in names(locale="en").values()
)


def terms_of_prompt(prompt: str) -> list[str]:
    """Each word of a line that is a list, as "naproxen, Dr Okafor" is, and other lines' names."""
    terms: list[str] = []
    for line in prompt[-_MOST_SEARCHED:].splitlines():
        is_list = all(len(item.split()) <= _LONGEST_LIST_ITEM for item in line.split(","))
        terms += _WORD.findall(line) if is_list else _names_in(line)
    return terms[-_MOST_HINTS:]


def terms_of_agent(instructions: str, schemas: list[Any]) -> tuple[str, ...]:
    """The options and names in an agent's tools, and then the names in its instructions."""
    terms = chain(_terms_of_schema(schemas), _names_in(instructions))
    wanted = (term for term in dict.fromkeys(terms) if not _is_a_value(term))
    return tuple(islice(wanted, _MOST_HINTS))


def _is_a_value(word: str) -> bool:
    """Days and numbers sound like each other, and "open on Tuesday" must not sway a "Thursday"."""
    return word.lower() in _CALENDAR or is_number(word, "en")


def _names_in(text: str) -> Iterator[str]:
    for sentence in _SENTENCE_END.split(text[:_MOST_SEARCHED]):
        words = list(_WORD.finditer(sentence))
        # Any sentence starts with a capital. It is a name's if a surname or no more prose follows.
        if len(words) > 1 and re.match(r" [a-z]", sentence[words[0].end() :]):
            del words[0]
        yield from (word[0] for word in words if word[0][0].isupper())


def _terms_of_schema(schema: Any) -> Iterator[str]:
    unread = [schema]
    while unread:
        part = unread.pop()
        if isinstance(part, list):
            unread += part
        elif isinstance(part, dict):
            unread += part.values()
            if isinstance(options := part.get("enum"), list):
                for option in options:
                    yield from _WORD.findall(str(option).replace("_", " "))
            if isinstance(description := part.get("description"), str):
                yield from _names_in(description)
