"""Tells when a caller is giving something piece by piece, and so will pause and go on."""

import re
from itertools import pairwise

from antiphon.engine.language.lexicon import Lexicon
from antiphon.engine.language.words import is_question, words_of

# Three spelled letters have been joined by now, as "BLU". Two are still apart.
_SPELLED = re.compile(
    r"(?:\b[A-Z\d][ ,-]+[A-Z]|(?:\b[A-Z]\. ?){2}[A-Z]|^[A-Z][A-Z\d]+|\b[A-Z]{3,})[^\w?]*$"
)
_DOMAINS = frozenset("com org net edu gov io uk de es fr pt br".split())
_LONGEST_TAIL = 80
_PHONE_DIGITS = 10
_CARD_DIGITS = 16
_VALUE_WITHIN_WORDS = 12


def is_dictating(text: str, question: str, lexicon: Lexicon) -> bool:
    """Whether the caller is part of the way through a number, a spelling or an address.

    The words may show it ("five five five", "my email is"). So may `question`, which is what the
    assistant has just asked ("What is your phone number?").
    """
    words = words_of(text)
    if digits := _trailing_digits(words, lexicon.digits):
        if _is_whole(digits, words + words_of(question), lexicon):
            return False
        if len(digits) >= 2:
            return True
    if _SPELLED.search(text[-_LONGEST_TAIL:]):
        return True
    if is_question(text) or not words or words[-1] in _DOMAINS:
        return False
    dictated = {word.lower() for word in lexicon.dictated}
    recent = words[-_VALUE_WITHIN_WORDS:]
    announced = any(a in dictated and b in lexicon.copulas for a, b in pairwise(recent))
    return announced or not dictated.isdisjoint(words_of(question))


def _is_whole(digits: str, words: list[str], lexicon: Lexicon) -> bool:
    """A telephone number has ten digits, or eleven after a 0 or a 1. A card has sixteen."""
    if not set(lexicon.long_numbers).isdisjoint(words):
        return len(digits) >= _CARD_DIGITS
    phone_digits = _PHONE_DIGITS + digits.startswith(("0", "1"))
    is_national = not digits.startswith("00")
    return len(digits) >= _CARD_DIGITS or (is_national and len(digits) == phone_digits)


def _trailing_digits(words: list[str], digit_words: tuple[str, ...]) -> str:
    """A digit that was said as a word becomes "0" if it is the first of the list, else "?"."""
    digits = ""
    for word in reversed(words):
        if not (word in digit_words or word.isdecimal()):
            break
        digits = (word if word.isdecimal() else "0" if word == digit_words[0] else "?") + digits
    return digits
