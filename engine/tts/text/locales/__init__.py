"""How each language says its signs, and which of its words announce a code. One file for each.

Numbers come from num2words, and the names of months, units and currencies from Babel, so a
language that both know needs only a file here.
"""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from num2words import num2words

from antiphon.engine.language.codes import language_code


@dataclass(frozen=True, eq=False)
class Locale:
    code: str
    """As num2words knows it: `pt`, or `pt_BR` where the region counts differently."""
    words: Mapping[str, str]
    signs: Mapping[str, str]
    """Spoken wherever they stand."""
    in_addresses: Mapping[str, str]
    """The names of the marks in an address or a code."""
    announce_a_code: frozenset[str]
    lead_to_a_code: frozenset[str]
    """These may stand between such a word and its code, as in "the code is 1234"."""
    not_nouns: frozenset[str]
    """Common words that follow a number without being counted by it."""

    @property
    def english(self) -> bool:
        return self.code.startswith("en")

    def spell(self, number: int, form: str = "cardinal") -> str:
        return str(num2words(number, lang=self.code, to=form)).replace(",", "").replace("-", " ")

    def digits(self, text: str) -> str:
        return " ".join(_digit(self, int(c)) for c in text if c.isdecimal())

    def is_feminine(self, noun: str) -> bool:
        """A guess from the ending. A wrong one is poor grammar, but never another number."""
        return bool(re.search(f"(?:{self.words['feminine']})$", noun.split()[0].lower()))

    def letter(self, letter: str) -> str:
        return self.words.get(letter.upper(), letter.upper())


@cache
def _digit(locale: Locale, digit: int) -> str:
    return locale.spell(digit)


def locale_for(language: str | None) -> Locale | None:
    """None for a language that has no file."""
    family = language_code(language or "")
    if f"{family}.toml" not in _file_names():
        return None
    brazilian = (language or "").replace("-", "_").lower() == "pt_br"
    return _load("pt_BR" if brazilian else family)


@cache
def _file_names() -> frozenset[str]:
    return frozenset(file.name for file in files(__name__).iterdir())


@cache
def _load(code: str) -> Locale:
    table = tomllib.loads(files(__name__).joinpath(f"{code[:2]}.toml").read_text("utf-8"))
    lists = (table.get(name, "") for name in ("announce_a_code", "lead_to_a_code", "not_nouns"))
    sets = (frozenset(words.split()) for words in lists)
    return Locale(code, table["words"], table["signs"], table["in_addresses"], *sets)


ENGLISH = _load("en")
