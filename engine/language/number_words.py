"""Tells the words that a recognizer may write either in letters or in digits."""

from functools import cache

from num2words import CONVERTER_CLASSES, num2words

from antiphon.engine.language.codes import language_code
from antiphon.engine.language.lexicon import lexicon_for
from antiphon.engine.language.words import words_of


def is_number(word: str, language: str | None) -> bool:
    names = _number_names(language_code(language or "en"))
    return any(map(str.isdigit, word)) or not names.isdisjoint(words_of(word))


@cache
def _number_names(code: str) -> frozenset[str]:
    numbers = (*range(101), 1000, 1_000_000) if code in CONVERTER_CLASSES else ()
    spelled = " ".join(num2words(number, lang=code) for number in numbers)
    return frozenset((*words_of(spelled), *lexicon_for(code).digits))
