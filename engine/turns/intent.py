"""What a few words amount to: nothing, a request, "stop" or "go on"."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import Self

from antiphon.engine.config import Phrases
from antiphon.engine.language.lexicon import Lexicon, lexicon_for
from antiphon.engine.language.words import words_of
from antiphon.engine.turns.tuning import TUNING


class Intent(Enum):
    NOTHING = auto()
    REQUEST = auto()
    STOP = auto()
    GO_ON = auto()


@dataclass(frozen=True)
class Vocabulary:
    """The session's own phrases, together with the rules of the caller's language."""

    phrases: Phrases
    lexicon: Lexicon

    @classmethod
    def of(cls, phrases: Phrases, language: str | None) -> Self:
        """Takes each list of phrases from the language, unless the session has set its own."""
        lexicon = lexicon_for(language)
        lists = {
            name: getattr(lexicon if listed == getattr(Phrases, name) else phrases, name)
            for name, listed in vars(phrases).items()
        }
        return cls(Phrases(**lists), lexicon)

    def content(self, words: list[str], ignoring: Iterable[str] = ()) -> list[str]:
        """The words that are neither a mere sound nor part of one of the ignored phrases."""
        return [words[index] for index in self._content_at(words, ignoring)]

    def without_start(self, words: list[str], ignoring: Iterable[str]) -> list[str]:
        """The words from the first of those on."""
        return words[next(self._content_at(words, ignoring), len(words)) :]

    def _content_at(self, words: list[str], ignoring: Iterable[str]) -> Iterator[int]:
        known = _by_first_word(tuple(ignoring))
        index = 0
        while index < len(words):
            candidates = known.get(words[index], ())
            matches = (each for each in candidates if words[index : index + len(each)] == each)
            length = max(map(len, matches), default=0)
            if not length and not self.lexicon.sounds.fullmatch(words[index][:40]):
                yield index
            index += length or 1

    def has_words(self, text: str) -> bool:
        """Whether anything was said. "Mm-hm" was, though "mm" and "hm" are only sounds."""
        words = words_of(text)
        return bool(self.content(words)) or mentions(words, self.phrases.backchannels)

    def answers_question(self, text: str, since_question_s: float) -> bool:
        """Whether a word such as "yes" answers a question that was asked earlier in the reply.

        `since_question_s` is how much the assistant has said since. A clear answer counts at any
        distance. A weak one counts only soon after the question, and is later a backchannel.
        """
        answers = self.lexicon.clear_answers
        if since_question_s < TUNING.recent_question_s:
            answers += self.lexicon.weak_answers
        return since_question_s < math.inf and mentions(words_of(text), answers)


def mentions(words: list[str], phrases: Iterable[str]) -> bool:
    known = _by_first_word(tuple(phrases))
    return any(
        words[index : index + len(phrase)] == phrase
        for index, word in enumerate(words)
        for phrase in known.get(word, ())
    )


def intent_of(
    text: str,
    vocabulary: Vocabulary,
    can_pick_up: bool = False,
    since_question_s: float = math.inf,
) -> Intent:
    words = words_of(text)
    courtesies = vocabulary.lexicon.courtesies

    def is_only(listed: tuple[str, ...]) -> bool:
        return mentions(words, listed) and not vocabulary.content(words, listed + courtesies)

    if not vocabulary.has_words(text):
        return Intent.NOTHING
    if is_only(vocabulary.phrases.stop_phrases):
        # A bare "stop" may answer "Shall I stop, or skip?". "Wait" and "stop talking" do not.
        bare = vocabulary.content(words, courtesies)
        answers = len(bare) == 1 and vocabulary.answers_question(bare[0], since_question_s)
        return Intent.REQUEST if answers else Intent.STOP
    if can_pick_up and is_only(vocabulary.phrases.continue_phrases):
        return Intent.GO_ON
    return Intent.REQUEST


@lru_cache(maxsize=64)
def _by_first_word(phrases: tuple[str, ...]) -> dict[str, list[list[str]]]:
    index: dict[str, list[list[str]]] = {}
    for words in filter(None, map(words_of, phrases)):
        index.setdefault(words[0], []).append(words)
    return index
