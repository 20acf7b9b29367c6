"""The pronunciation lexicon: words and short phrases that are said as the user spells them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

from antiphon.engine.errors import InvalidInput, SetupError
from antiphon.engine.runtime.text_files import read_text
from antiphon.engine.tts.text.tokens import Line, Token, tokenize

Entries = tuple[tuple[str, str], ...]
"""What is written, and what to say for it. Of two for the same words, the later counts."""

MOST_IN_A_REQUEST = 500
_MOST_WORDS = 4
_LONGEST = 200
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_NOTE = re.compile(r"\t| #")
"""After the spoken form, a further column or a comment is for the reader."""


class Pronunciations:
    """An entry in lower case matches in any case. One with a capital matches only as written."""

    def __init__(self, entries: Iterable[tuple[str, str]] = ()) -> None:
        self._spoken = [{_key(written): spoken for written, spoken in entries}]

    def with_entries(self, entries: Entries) -> "Pronunciations":
        """These win over the ones here, which may be many and so are not copied."""
        combined = Pronunciations(entries)
        combined._spoken += self._spoken
        return combined

    def find(self, line: Line, at: int) -> tuple[str, int] | None:
        """What to say for the longest entry that starts at this word, and how many words it has.

        The punctuation after the last word is kept, unless the entry includes it, as "No." does.
        """
        if not any(self._spoken):
            return None
        for count in range(min(_MOST_WORDS, len(line.tokens) - at), 0, -1):
            written = _spelling(line.tokens[at : at + count])
            bare = written.removesuffix(line[at + count - 1].marks)
            stems = (written, written[: len(bare) + 1], bare, bare.removesuffix("'s"))
            for entries in self._spoken:
                for stem in stems:
                    if spoken := entries.get(stem) or entries.get(stem.lower()):
                        return spoken + written[len(stem) :], count
        return None


def checked(entries: Mapping[str, str]) -> dict[str, str]:
    """Raises InvalidInput for an entry that could never be followed."""
    for written, spoken in entries.items():
        name = repr(written[:40])
        if max(len(written), len(spoken)) > _LONGEST:
            raise InvalidInput(f"the entry {name} is over {_LONGEST} characters long")
        if not (_key(written) and spoken.strip()):
            raise InvalidInput(f"the entry {name} needs both a written and a spoken form")
        if len(written.split()) > _MOST_WORDS:
            raise InvalidInput(f"the entry {name} has more than {_MOST_WORDS} written words")
        if _CONTROL.search(written + spoken):
            raise InvalidInput(f"the entry {name} holds a control character")
    return dict(entries)


def read_pronunciations(path: Path) -> Entries:
    """Lines of `written = spoken`, or of two columns parted by a tab. `#` starts a comment."""
    entries: dict[str, str] = {}
    for number, line in enumerate(read_text(path.expanduser()).split("\n"), 1):
        line = line.strip().lstrip("\ufeff")
        if not line or line.startswith("#"):
            continue
        # Whichever comes first parts the two forms, since a note may hold the other.
        written = re.split("[=\t]", line, maxsplit=1)[0]
        spoken = line[len(written) :].lstrip().removeprefix("=")
        spoken = _NOTE.split(spoken.strip(), maxsplit=1)[0]
        try:
            entries |= checked({_unquoted(written): _unquoted(spoken)})
        except InvalidInput as error:
            raise SetupError(f"{path}, line {number}: {error}; write `written = spoken`") from None
    return tuple(entries.items())


def _unquoted(cell: str) -> str:
    return " ".join(cell.split()).strip('"“”')


def _key(written: str) -> str:
    tokens = [tokenize(word, False) for word in unicodedata.normalize("NFC", written).split()]
    return _spelling(tokens) if any(token.text for token in tokens) else ""


def _spelling(tokens: list[Token]) -> str:
    """The words with the punctuation that tells ".NET" from "NET", and "No." from "No,".

    A full stop between two words does not count, so "St. John" is the same as "St John".
    """
    words = []
    for token in tokens:
        dot = "." if f".{token.text}" in token.written and ".." not in token.written else ""
        words.append(dot * bool(token.text) + token.text + token.marks)
    inner = [word.removesuffix(".") for word in words[:-1]]
    return " ".join([*inner, *words[-1:]]).strip().replace("’", "'")
