"""Where a reply's text comes from, besides straight from the model."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from antiphon.engine.duplex.base import ReplyPart
from antiphon.engine.llm.base import ToolCall
from antiphon.engine.session.history.items import heard_text
from antiphon.engine.session.speaking.generation import Reply

_CLAUSE_ENDS = tuple(".,;:?!。，？！")
_LONGEST_REWIND = 8


@dataclass(frozen=True)
class Remainder:
    """The unheard part of an interrupted reply."""

    text: str
    written: bool
    """Whether the model had written to the end."""
    calls: tuple[ToolCall, ...]

    @classmethod
    def of(cls, reply: Reply, heard_s: float) -> "Remainder | None":
        heard = heard_text(tuple(reply.playback.words), heard_s)
        if reply.written and not (reply.calls or reply.text[len(heard) :].strip()):
            return None
        # People pick up from the start of the clause, not from the middle of it.
        words = heard.split(" ")
        for _ in range(_LONGEST_REWIND):
            if words and not words[-1].endswith(_CLAUSE_ENDS):
                words.pop()
        return cls(reply.text[len(" ".join(words)) :].lstrip(), reply.written, tuple(reply.calls))


async def verbatim(
    text: str, then: AsyncGenerator[ReplyPart] | None = None
) -> AsyncGenerator[ReplyPart]:
    yield text
    if then:
        async with aclosing(then):
            async for part in then:
                yield part
