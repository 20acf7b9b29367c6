"""Passes an embedded model's text on to the caller, a clause at a time, once it is judged."""

import re

from antiphon.engine.forms.claims import Standing

_FIRST_CLAUSE = 6
"""The voice starts on this many words, so a sentence is judged as soon as it has them."""
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\b[DM]r)(?<!\b[SM][ts])(?<!\.m)[.?!][\"')]*\s|\n")

_GETS_AHEAD = re.compile(r"\?\s*$|\b(I'll|I will|let me|please confirm)\b", re.I)


class SpeechFilter:
    """A false claim is replaced by the truth, and ends the model's text."""

    def __init__(self, standing: Standing, before_question: bool) -> None:
        """`before_question` is for a reply that the server will end with a question of its own.
        The model's own questions and promises are then left out."""
        self.stopped = False
        self._standing = standing
        self._before_question = before_question
        self._sentence = ""
        self._passed = 0
        """How much of that sentence has been passed on."""

    async def push(self, text: str, last: bool = False) -> str:
        """Returns what may be said now."""
        self._sentence += text
        speech = ""
        while not self.stopped:
            end = _SENTENCE_END.search(self._sentence)
            whole = end.end() if end else len(self._sentence) * last
            upto = whole or self._usable()
            if upto <= self._passed:
                break
            speech += await self._judged(self._sentence[:upto])
            self._sentence = self._sentence[whole:]
            self._passed = 0 if whole else upto
        return speech

    async def _judged(self, words: str) -> str:
        if self._before_question and _GETS_AHEAD.search(words):
            return ""
        if not await self._standing.is_false(words.strip()):
            return words[self._passed :]
        self.stopped = True
        # The server's own question shows well enough that nothing is done yet.
        truth = "" if self._before_question else self._standing.truth
        return f"... {truth}" if self._passed else truth

    def _usable(self) -> int:
        """How much of an unfinished sentence the voice could use: a clause, or enough words.

        Where a claim is likely, the sentence is held until it is whole, as its start may be
        harmless and its end not: "Your table for four on Friday is booked".
        """
        if self._standing.under_way or self._before_question:
            return 0
        if re.search(r"[^\W\d][,;:!?]$", self._sentence):
            return len(self._sentence)
        words = list(re.finditer(r"\S+\s", self._sentence))
        return words[-1].end() if len(words) >= _FIRST_CLAUSE else 0
