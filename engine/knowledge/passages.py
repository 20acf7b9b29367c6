"""Cuts Markdown or plain text into passages that are short enough to say."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from antiphon.engine.llm.base import Excerpt

_MOST_WORDS = 60
_LONGEST_TITLE = 200
_LABEL = re.compile(r"^(?:Q|A|Question|Answer)\s?\d*[:.]\s+")
_SENTENCE_END = re.compile(r"(?<=[^\sA-Z][.!?])\s+(?=[^a-z])|(?<=[。！？])")


def passages_of(document: str) -> list[Excerpt]:
    """Each has the heading or the question that it stands under as its title."""
    sections: list[tuple[str, list[str]]] = [("", [])]
    for text, is_heading in _blocks(document):
        if is_heading:
            sections.append((text[:_LONGEST_TITLE], []))
        else:
            sections[-1][1].append(text)
    return [Excerpt(title, text) for title, blocks in sections for text in _packed(blocks)]


def sentences_of(text: str) -> list[str]:
    return [each for each in _SENTENCE_END.split(text) if each]


def _blocks(document: str) -> Iterator[tuple[str, bool]]:
    """The text of each heading, paragraph, list item and table row, and whether it is a heading."""
    # Plain text is often indented, which Markdown would take for code.
    tokens = MarkdownIt("js-default").disable("code").parse(_without_comments(document))
    columns: list[str] = []
    row: list[str] = []
    for opening, token in pairwise(tokens):
        if token.type == "thead_open":
            columns = []
        elif token.type == "tr_close" and row:
            cells = zip(columns, row, strict=False)
            yield ", ".join(f"{name}: {cell}" for name, cell in cells if cell) + ".", False
            row = []
        elif token.type == "fence":
            yield " ".join(token.content.split()), False
        elif token.type == "inline":
            lines = _lines(token)
            if opening.type in ("th_open", "td_open"):
                (columns if opening.type == "th_open" else row).append(" ".join(lines))
            elif opening.type == "heading_open":
                yield " ".join(lines), True
            else:
                yield from _of_paragraph(lines)


def _without_comments(document: str) -> str:
    """A comment is for the document's writers, and must not be said to a caller."""
    first, *rest = document.split("<!--")
    return first + "".join(each.partition("-->")[2] for each in rest)


def _lines(inline: Token) -> list[str]:
    pieces = (
        "\n" if child.type.endswith("break") else "" if child.type == "image" else child.content
        for child in inline.children or ()
    )
    return [_LABEL.sub("", " ".join(line.split())) for line in "".join(pieces).split("\n")]


def _of_paragraph(lines: list[str]) -> Iterator[tuple[str, bool]]:
    """A question on a line of its own is a heading, as in most lists of questions and answers."""
    body: list[str] = []
    for line in filter(None, lines):
        starts_anew = not body or body[-1].endswith((".", "!"))
        if line.endswith("?") and starts_anew and len(sentences_of(line)) == 1:
            if body:
                yield " ".join(body), False
            body = []
            yield line, True
        else:
            body.append(line)
    if text := " ".join(body):
        # A list's items have no full stops, and would be said as one sentence.
        yield text + "." * text[-1].isalnum(), False


def _packed(blocks: list[str]) -> Iterator[str]:
    """Keeps a paragraph whole if it fits, and otherwise a sentence."""
    words: list[str] = []
    for block in blocks:
        fits = len(block.split()) <= _MOST_WORDS
        for piece in map(str.split, [block] if fits else sentences_of(block)):
            if words and len(words) + len(piece) > _MOST_WORDS:
                yield " ".join(words)
                words = []
            words += piece
            while len(words) > 2 * _MOST_WORDS:
                yield " ".join(words[:_MOST_WORDS])
                words = words[_MOST_WORDS:]
    if words:
        yield " ".join(words)
