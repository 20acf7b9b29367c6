"""Asks an agent with two tools the questions in questions.toml, each in a call of its own.

python -m benchmarks.knowledge [tuning|held_out] [FURTHER_DOCUMENT...]
"""

import statistics
import sys
import time
import tomllib
from pathlib import Path

import anyio

from antiphon.engine.compute.priority import at_once
from antiphon.engine.forms.wording import DO_NOT_KNOW
from antiphon.engine.knowledge.index import Index
from antiphon.engine.knowledge.models import SearchModels
from antiphon.engine.knowledge.passages import passages_of
from antiphon.engine.llm.base import ChatRequest, Message, Tool, ToolCall
from antiphon.engine.loading import open_clerk, open_compute
from antiphon.realtime.settings import ServerSettings

HERE = Path(__file__).parent
INSTRUCTIONS = "You answer the phone for the Brass Lantern, a restaurant. Keep your answers short."
GREETING = Message("assistant", "The Brass Lantern, how can I help you?")
BOOKING = {
    "date": {"type": "string", "format": "date"},
    "time": {"type": "string", "description": "The time, as HH:MM"},
    "party_size": {"type": "integer", "description": "The number of people"},
    "name": {"type": "string", "description": "The caller's name"},
}
TOOLS = (
    Tool(
        "book_table",
        "Book a table.",
        {"type": "object", "properties": BOOKING, "required": list(BOOKING)},
        confirm=True,
    ),
    Tool("end_call", "Hang up, when the caller says goodbye.", {"type": "object"}),
)


async def main(part: str = "held_out", *further: str) -> None:
    questions = tomllib.loads((HERE / "questions.toml").read_text("utf-8"))[part]
    documents = [Path(path).read_text("utf-8") for path in (HERE / "faq.md", *further)]
    passages = [passage for document in documents for passage in passages_of(document)]
    settings = ServerSettings()
    right = {True: 0, False: 0}
    searches_ms = []
    with open_compute(settings) as compute:
        began = time.perf_counter()
        index = Index(passages, INSTRUCTIONS, SearchModels(settings, compute.threads), compute)
        indexing_s = time.perf_counter() - began
        async with open_clerk(settings, compute) as clerk:
            for question, wanted in questions.items():
                began = time.perf_counter()
                await index.search(question, at_once, tuple(tool.description for tool in TOOLS))
                searches_ms.append(1000 * (time.perf_counter() - began))
                messages = (GREETING, Message("user", question))
                request = ChatRequest(INSTRUCTIONS, messages, TOOLS, knowledge=index)
                parts = [each async for each in clerk.open().generate(request, at_once)]
                said = "".join(str(each) for each in parts if isinstance(each, str | ToolCall))
                passed = (wanted or DO_NOT_KNOW) in said
                right[bool(wanted)] += passed
                print(f"{'ok  ' if passed else 'MISS'} {question}  ->  {said[:110]}")
    answerable = sum(map(bool, questions.values()))
    words = sum(len(document.split()) for document in documents)
    print(f"{words} words, {len(passages)} passages, indexed in {indexing_s:.1f} s")
    print(f"Answered {right[True]} of {answerable}")
    print(f"Did not know {right[False]} of the {len(questions) - answerable} that have no answer")
    print(f"Search: median {statistics.median(searches_ms):.0f} ms, most {max(searches_ms):.0f} ms")


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
