"""Writes down what a caller dictates: spelled letters as one word, and digits as figures. Pure."""

import re
from functools import cache

from num2words import CONVERTER_CLASSES, num2words

from antiphon.engine.language.codes import language_code
from antiphon.engine.language.lexicon import lexicon_for
from antiphon.engine.language.words import words_of

# "B", "double T" or "B as in boy". A recognizer may also run two or three letters together.
_LETTER = re.compile(
    r"(?<![\w'’])(?:(?P<double>[Dd]ouble[ -])?(?P<letters>[A-Z]{1,3})"
    r"(?:,? (?:as in|for|like) (?i:(?P=letters))\w+)?)(?![\w'’])"
)
_BETWEEN_LETTERS = re.compile(r"[,.]? |[.-]|, (?:u[hm]|er), ")
_FEWEST_LETTERS = 3
_FEWEST_DIGITS = 4
_SHORTEST_PHONE_NUMBER = 7


def with_spelled_words(text: str, language: str | None = None) -> str:
    """'S, I, O, B, H, A, N' becomes 'SIOBHAN'."""
    for run in reversed(_runs_of_letters(text, language)):
        letters = "".join(each["letters"] * (2 if each["double"] else 1) for each in run)
        text = text[: run[0].start()] + letters + text[run[-1].end() :]
    return text


def _runs_of_letters(text: str, language: str | None) -> list[list[re.Match[str]]]:
    runs: list[list[re.Match[str]]] = []
    for letter in _LETTER.finditer(text):
        if runs and _BETWEEN_LETTERS.fullmatch(text, runs[-1][-1].end(), letter.start()):
            runs[-1].append(letter)
        else:
            runs.append([letter])
    lexicon = lexicon_for(language)
    links = lexicon.dangling + lexicon.often_dangling + lexicon.joiners
    for run in runs:
        # In "S, A, M, I need a table", the last letter is a word.
        following = re.match(r" ([a-z]+)", text[run[-1].end() :])
        if run[-1][0] == "I" and following and following[1] not in links:
            run.pop()
    return [run for run in runs if _is_spelling(run, text)]


def _is_spelling(run: list[re.Match[str]], text: str) -> bool:
    singles = sum(2 if each["double"] else len(each["letters"]) == 1 for each in run)
    if singles < _FEWEST_LETTERS:
        return False
    is_a_choice = re.match(r",? (?:or|and) [A-HJ-Z]\b(?![,. -]+[A-Z]\b)", text[run[-1].end() :])
    is_an_abbreviation = re.fullmatch(r"([A-Z]\.)+[A-Z]", text[run[0].start() : run[-1].end()])
    return not (is_a_choice or is_an_abbreviation)


def with_figures(text: str, language: str | None) -> str:
    """'Four zero zero seven' becomes '4007'."""
    code = language_code(language or "en")
    if code not in CONVERTER_CLASSES:
        return text
    figures, digit, run = _digit_words(code)

    def figure(word: re.Match[str]) -> str:
        return figures.get(word[0].lower(), word[0])

    def rewritten(found: re.Match[str]) -> str:
        if set(words_of(found[0])) == {"oh"}:
            return found[0]
        groups = [re.sub(r"\D", "", digit.sub(figure, each)) for each in re.split("[,.]", found[0])]
        # A comma after every digit marks no groups, unless the caller is merely counting.
        is_one_number = len(groups) == len("".join(groups)) >= _SHORTEST_PHONE_NUMBER
        return ("" if is_one_number else ", ").join(groups)

    return run.sub(rewritten, text)


@cache
def _digit_words(code: str) -> tuple[dict[str, str], re.Pattern[str], re.Pattern[str]]:
    """Each digit's figure by its name, a pattern for one name, and a pattern for a run of them."""
    figures = {num2words(value, lang=code): str(value) for value in range(10)}
    if code == "en":
        figures["oh"] = "0"
    name = rf"\b(?:{'|'.join(figures)})\b"
    # An opening "Oh," is no digit, and the "one" of "twenty-one" or "one hundred" is no lone one.
    first = rf"(?<!ty[ -])(?<!double )(?<!triple )(?!oh[,.]){name}"
    more = rf"{name}(?! hundred| thousand)"
    enough = f"{{{_FEWEST_DIGITS - 1},}}"
    # Slow digits each get a full stop. But the one after "a table for four" does end a sentence.
    run = rf"(?:^|(?<=[.!?] )){first}(?:(?:[,.]? |-){more}){enough}"
    run += rf"|{first}(?:(?:,? |-){more}){enough}"
    return figures, re.compile(name, re.I), re.compile(run, re.I)
