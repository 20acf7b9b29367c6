"""One thing for the reader to learn."""

from random import Random
from typing import NamedTuple

from antiphon.engine.forms.reader.questions import Query

NEITHER, YES, NO = range(3)


class Example(NamedTuple):
    query: Query
    answer: int
    span: tuple[int, int] | None = None
    """Where the value stands in the message, if the question asks for one that is there."""


def example(question, text, answer, before="", span=None) -> Example:
    return Example(Query(question, text, before), int(answer), span)


def restyled(each: Example, random: Random) -> Example:
    """Some recognizers and typists use no capitals, and some no closing punctuation."""
    question, text, before = each.query
    if random.random() < 0.2 and len(text.lower()) == len(text):
        text = text.lower()
    elif random.random() < 0.8:
        text = text[:1].upper()[:1] + text[1:]
    ends_in_value = each.span is not None and each.span[1] >= len(text)
    if random.random() < 0.15 and not ends_in_value:
        text = text.rstrip(".?!")
    return each._replace(query=Query(question, text, before))
