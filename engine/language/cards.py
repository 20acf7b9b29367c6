"""Finds payment card numbers in text, be they in figures or in English words."""

import re
from collections.abc import Iterator

_WORDS = "zero one two three four five six seven eight nine".split()
_DIGITS = {word: str(digit) for digit, word in enumerate(_WORDS)} | {"oh": "0"}
_GROUP = re.compile(rf"[0-9]+|\b(?:{'|'.join(_DIGITS)})\b", re.I | re.ASCII)
_BETWEEN = re.compile(r"[\s,.-]{1,3}")
_LENGTHS = range(13, 20)
_SHOWN = 4


def mask_cards(text: str) -> str:
    """Leaves only the last four digits of each number that passes a card's checksum."""
    pieces, done = [], 0
    for start, end, digits in _cards(text):
        pieces += [text[done:start], f"****{digits[-_SHOWN:]}"]
        done = end
    return "".join(pieces) + text[done:]


def _cards(text: str) -> Iterator[tuple[int, int, str]]:
    """A card may begin and end at any group of a longer run, as when its expiry date follows."""
    groups = list(_GROUP.finditer(text))
    first = 0
    while first < len(groups):
        digits, card = "", None
        for last in range(first, len(groups)):
            group = groups[last]
            joined = last == first or _BETWEEN.fullmatch(
                text, groups[last - 1].end(), group.start()
            )
            digits += _DIGITS.get(group[0].lower(), group[0])
            if not joined or len(digits) >= _LENGTHS.stop or digits[0] not in "23456":
                break
            if len(digits) in _LENGTHS and _passes_luhn(digits):
                card = (last, digits)
                if len(digits) == 16:  # The usual length, so what follows is something else.
                    break
        if card:
            yield groups[first].start(), groups[card[0]].end(), card[1]
        first = (card[0] if card else first) + 1


def _passes_luhn(digits: str) -> bool:
    values = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(value // 10 + value % 10 for value in values) % 10 == 0
