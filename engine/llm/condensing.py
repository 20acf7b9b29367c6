"""Shortens the older part of a long call to what the assistant could not know without it.

On a CPU, 3,000 tokens of history double the time of every pass. Most of them are the assistant's
own replies, and questions that it has answered. What the caller has told it is far shorter.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from antiphon.engine.language.words import closing_question
from antiphon.engine.llm.base import ChatRequest, Message

# "Can I bring my dog?" and "Is room 12 free?" tell as well as ask. The words are English only.
_TELLS = re.compile(r"\d|\b(I|my|we|our)\b", re.I)


def condensed(request: ChatRequest, whole_from: str | None) -> ChatRequest:
    """Condenses the exchanges before the message with this key."""
    keys = [message.key for message in request.messages]
    if whole_from not in keys:
        return request
    count = keys.index(whole_from)
    kept: list[Message] = []
    asked: list[Message] = []
    for exchange in _exchanges(request.messages[:count]):
        first, last = exchange[0], exchange[-1]
        if any(each.calls or each.role in ("tool", "system") for each in exchange):
            kept += [*asked, *exchange]
            asked = []
            continue
        if first.role == "user" and not _only_asks(first.text):
            kept += [*asked, first]
        # An answer such as "Two" means nothing without its question, which is kept if it is.
        question = closing_question(last.text) if last.role == "assistant" else ""
        asked = [replace(last, text=question)] if question else []
    return replace(request, messages=(*kept, *asked, *request.messages[count:]))


def _exchanges(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    """Each turn of the caller's, with all that follows it before their next."""
    starts = [at for at, message in enumerate(messages) if message.role == "user" or at == 0]
    for start, end in zip(starts, [*starts[1:], len(messages)], strict=False):
        yield messages[start:end]


def _only_asks(text: str) -> bool:
    return closing_question(text) == text.strip() and not _TELLS.search(text)
