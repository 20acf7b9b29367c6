"""What a few words amount to: nothing, a request, "stop" or "go on"."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache

from antiphon.engine.config import Phrases

# How recognizers spell laughs, sneezes, sighs and hesitations.
_SOUND = re.compile(
    r"(?:a?h+[aeiou]+){2,}h*|ha+h?|heh|a+h*h|aa+|aw+|o+h+|oo+h*|u+h+|u+m+|e+r+m*|ugh|h+m+|mm+h*m*"
    r"|ph?f+t*|phew|sigh|ahem|a?h?t?ch(?:oo+|u+h?)|s+h+|ts+k*"
)
_COURTESIES = ("please", "okay", "ok", "no", "now", "just", "sorry", "yeah", "hey", "thanks")


class Intent(Enum):
    NOTHING = auto()
    REQUEST = auto()
    STOP = auto()
    GO_ON = auto()


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)*", text.lower().replace("’", "'"))


def without(words: list[str], phrases: Iterable[str]) -> list[str]:
    """The words that are neither part of one of the phrases nor a mere sound."""
    known, rest, index = _split(tuple(phrases)), [], 0
    while index < len(words):
        matches = (p for p in known.get(words[index], ()) if words[index : index + len(p)] == p)
        length = max(map(len, matches), default=0)
        if not length and not _SOUND.fullmatch(words[index][:40]):
            rest.append(words[index])
        index += length or 1
    return rest


def mentions(words: list[str], phrases: Iterable[str]) -> bool:
    return without(words, phrases) != without(words, ())


def has_words(text: str, phrases: Phrases) -> bool:
    """Whether anything was said. "Mm-hm" was, though "mm" and "hm" are only sounds."""
    words = words_of(text)
    spoken = f" {' '.join(words)} "
    listed = (" ".join(words_of(phrase)) for phrase in phrases.backchannels)
    return bool(without(words, ())) or any(f" {phrase} " in spoken for phrase in listed if phrase)


def intent_of(text: str, phrases: Phrases, can_pick_up: bool) -> Intent:
    words = words_of(text)

    def is_only(listed: tuple[str, ...]) -> bool:
        return mentions(words, listed) and not without(words, listed + _COURTESIES)

    if not has_words(text, phrases):
        return Intent.NOTHING
    if is_only(phrases.stop_phrases):
        return Intent.STOP
    return Intent.GO_ON if can_pick_up and is_only(phrases.continue_phrases) else Intent.REQUEST


@lru_cache(maxsize=64)
def _split(phrases: tuple[str, ...]) -> dict[str, list[list[str]]]:
    by_first_word: dict[str, list[list[str]]] = {}
    for words in filter(None, map(words_of, phrases)):
        by_first_word.setdefault(words[0], []).append(words)
    return by_first_word
