"""Lays a query out as the reader's tokens: the question, the message before, and the message."""

from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer

from antiphon.engine.forms.reader.questions import Query

TOKEN_TYPES = 12
"""Three parts, each with or without a capital letter, and with or without an echo."""
_MOST_QUESTION = 48
_MOST_BEFORE = 28
_MOST_TEXT = 160
_LONGEST_TOKEN = 12
"""Characters in a token, generously. Text that cannot fit is cut before it is tokenized."""
_PLAIN_WORDS = "a an and as at by caller agent for from i in is it of on or the to : , . ? '"


class Encoded(NamedTuple):
    ids: list[int]
    types: list[int]
    first: int
    """The place of the message's first token."""
    offsets: list[tuple[int, int]]
    """Where each of the message's tokens stands in it."""


class Encoder:
    def __init__(self, tokenizer_file: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(tokenizer_file))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        # A caller's "[SEP]" is only text.
        self._tokenizer.encode_special_tokens = True
        self._start = self._tokenizer.get_vocab()["[CLS]"]
        self._end = self._tokenizer.get_vocab()["[SEP]"]
        self._plain = {self._tokenizer.token_to_id(word) for word in _PLAIN_WORDS.split()}

    def encode(self, query: Query) -> Encoded:
        """A token's type tells two things that a small, uncased model cannot see for itself:
        that the word has a capital, and that it is in both the question and the conversation."""
        question = self._tokens(query.question.lower(), _MOST_QUESTION)
        # The end of the earlier message is what the reply answers.
        before = self._tokens(query.before[-_MOST_BEFORE * _LONGEST_TOKEN :], None)[-_MOST_BEFORE:]
        text = self._tokens(query.text[: _MOST_TEXT * _LONGEST_TOKEN], _MOST_TEXT)
        echoed = {token for token, _, _ in question} & {token for token, _, _ in before + text}
        echoed -= self._plain
        ids, types = [self._start], [0]
        for part, tokens in enumerate((question, before, text)):
            for token, capital, _ in tokens:
                ids.append(token)
                types.append(4 * part + 2 * capital + (token in echoed))
            ids.append(self._end)
            types.append(4 * part)
        return Encoded(ids, types, len(ids) - 1 - len(text), [place for _, _, place in text])

    def _tokens(self, text: str, most: int | None) -> list[tuple[int, bool, tuple[int, int]]]:
        text = text.encode(errors="replace").decode()
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        pairs = list(zip(encoding.ids, encoding.offsets, strict=True))[:most]
        return [
            (token, text[start:end].lower() != text[start:end], (start, end))
            for token, (start, end) in pairs
        ]
