"""What is left of an interrupted reply, for "go on" to pick up."""

from dataclasses import dataclass
from typing import Self

from antiphon.engine.llm.base import ToolCall
from antiphon.engine.session.history.items import heard_text
from antiphon.engine.session.speaking.generation import Generation, Progress

_CLAUSE_ENDS = tuple(".,;:?!。，？！")
_MOST_WORDS_REPEATED = 8


@dataclass(frozen=True)
class Remainder:
    text: str
    written: bool
    """Whether the model had written to the end."""
    tool_calls: tuple[ToolCall, ...]
    """The tool calls that the model had written, but that had not gone to the client."""

    @classmethod
    def of(cls, generation: Generation, heard_s: float) -> Self | None:
        heard = heard_text(tuple(generation.playback.words), heard_s)
        written = generation.progress is not Progress.WRITING
        if written and not (generation.tool_calls or generation.text[len(heard) :].strip()):
            return None
        # People pick up from the start of the clause, not from the middle of it.
        words = heard.split(" ")
        for _ in range(_MOST_WORDS_REPEATED):
            if words and not words[-1].endswith(_CLAUSE_ENDS):
                words.pop()
        text = generation.text[len(" ".join(words)) :].lstrip()
        return cls(text, written, tuple(generation.tool_calls))
