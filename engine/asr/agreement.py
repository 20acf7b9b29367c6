"""Turns ever-changing hypotheses into a transcript that only grows."""

import re
from difflib import SequenceMatcher

from antiphon.engine.language.number_words import is_number

# A word with the space before it. Scripts without spaces count by the character.
_WORD = re.compile(r"\s*(?:[\u3040-\u30ff\u4e00-\u9fff]|[^\s\u3040-\u30ff\u4e00-\u9fff]+)")
_HELD_BACK = 2


class Agreement:
    """Words are confirmed once two hypotheses in a row have them, and enough has followed."""

    def __init__(self) -> None:
        self._confirmed: list[str] = []
        self._open: list[str] = []

    @property
    def confirmed(self) -> str:
        return "".join(self._confirmed)

    @property
    def text(self) -> str:
        return "".join(self._confirmed + self._open)

    def update(self, hypothesis: str, confirm: bool = True, language: str | None = None) -> None:
        words = self._after_confirmed(_WORD.findall(hypothesis.strip()))
        agreed = 0
        if confirm:
            for new, old in zip(words[:-_HELD_BACK], self._open[:-1], strict=False):
                if new != old:
                    break
                agreed += 1
        # Until a number is over, "four one" may yet become "415-555", and could not be found again.
        # The same goes for a word that is being spelled.
        while agreed and (is_number(words[agreed - 1], language) or words[agreed - 1].isupper()):
            agreed -= 1
        self._confirmed += words[:agreed]
        self._open = words[agreed:]

    def _after_confirmed(self, words: list[str]) -> list[str]:
        """What follows the confirmed words, though the hypothesis may now spell them otherwise."""
        count = len(self._confirmed)
        if words[:count] == self._confirmed:
            return words[count:]
        said = "".join(map(_letters, self._confirmed))

        def likeness(cut: int) -> float:
            start = "".join(map(_letters, words[:cut]))
            return SequenceMatcher(None, said, start, autojunk=False).ratio()

        cuts = range(min(max(0, count - 4), len(words)), min(len(words), count + 4) + 1)
        rest = words[max(cuts, key=likeness) :]
        if rest and rest[0][0].isascii() and not rest[0][0].isspace():
            rest[0] = " " + rest[0]
        return rest


def _letters(word: str) -> str:
    return re.sub(r"\W", "", word.lower())
