"""The words that the turn policy knows. Each language that has rules has a file in this folder.

A file has one key for each field of `Lexicon`, and `neutral.toml` serves every other language.
The lists are model-written. Only the English ones have met real speech.
"""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from antiphon.engine.language.codes import language_code

# How recognizers spell laughs, sneezes and sighs, whatever the language.
_SOUNDS = (
    r"(?:a?h+[aeiou]+){2,}h*|ha+h?|heh|a+h*h|aa+|aw+|o+h+|oo+h*|u+h+|ugh|h+m+|mm+h*m*"
    r"|ph?f+t*|phew|sigh|ahem|a?h?t?ch(?:oo+|u+h?)|s+h+|ts+k*"
)


@dataclass(frozen=True)
class Lexicon:
    sounds: re.Pattern[str]
    """Matches a word that is only a noise or a hesitation. A file adds its language's own."""
    backchannels: tuple[str, ...] = ()
    """Said over a reply, these let it go on."""
    stop_phrases: tuple[str, ...] = ()
    """These end a reply and get no answer."""
    continue_phrases: tuple[str, ...] = ()
    """These pick an interrupted reply up again."""
    courtesies: tuple[str, ...] = ()
    """Words that change nothing in "okay, stop now please"."""
    short_turns: tuple[str, ...] = ()
    """Phrases that are a whole turn by themselves."""
    clear_answers: tuple[str, ...] = ()
    """Phrases that answer a question, however long ago it was asked."""
    weak_answers: tuple[str, ...] = ()
    """Phrases that answer a recent question, and otherwise mean "I follow" or "be quiet"."""
    dangling: tuple[str, ...] = ()
    """Words that hardly ever end a sentence."""
    often_dangling: tuple[str, ...] = ()
    """Words that usually have more after them."""
    openers: tuple[str, ...] = ()
    """What people say before they come to the point."""
    subjects: tuple[str, ...] = ()
    """Words that begin a statement."""
    objects: tuple[str, ...] = ()
    """Words that follow the verb of an order, as in "give me" and "book a"."""
    wishes: tuple[str, ...] = ()
    """Phrases that make a statement into a request."""
    announcements: tuple[str, ...] = ()
    """Phrases that promise more, as "one more thing" and an apology do."""
    question_words: tuple[str, ...] = ()
    asked_for: tuple[str, ...] = ()
    """A question with one of these, or with a question word, wants more than a yes or a no."""
    nudges: tuple[str, ...] = ()
    """What a caller says to a silent line."""
    long_numbers: tuple[str, ...] = ()
    """Things whose number is longer than a telephone's."""
    digits: tuple[str, ...] = ()
    dictated: tuple[str, ...] = ()
    """Things that people give piece by piece, such as an address."""
    copulas: tuple[str, ...] = ()
    """Words that lead from such a thing to its value, as in "my address is"."""
    joiners: tuple[str, ...] = ()
    """The names of the marks inside an address. More always follows one."""
    voicemail: tuple[str, ...] = ()
    """What an answering machine says, and a person who picks up does not."""
    confirming: str = "Just to confirm, I'll"
    """How the server's read-back of a tool call begins. This and the rest are single phrases."""
    go_ahead: str = "Shall I go ahead?"
    yes: str = "yes"
    no: str = "no"
    yeses: str = "yes yeah yep ok okay correct"
    """Outside English, an answer to a read-back may have only these words and the polite ones."""
    polite: str = "please thanks thank you"
    locale: str = "en"
    """The language in which that read-back gives dates."""


def lexicon_for(language: str | None) -> Lexicon:
    """English is assumed until something names the language."""
    code = language_code(language or "en")
    return _load(code if f"{code}.toml" in _file_names() else "neutral")


def all_lexicons() -> list[Lexicon]:
    return [_load(name.removesuffix(".toml")) for name in _file_names() if name.endswith(".toml")]


@cache
def _file_names() -> frozenset[str]:
    return frozenset(file.name for file in files(__name__).iterdir())


@cache
def _load(name: str) -> Lexicon:
    table = tomllib.loads(files(__name__).joinpath(f"{name}.toml").read_text("utf-8"))
    sounds = re.compile("|".join([_SOUNDS, *table.pop("sounds", [])]))
    read_back = table.pop("read_back", {})
    lists: dict[str, Any] = {key: _listed(phrases) for key, phrases in table.items()}
    return Lexicon(sounds, **lists, **read_back)


def _listed(phrases: str) -> tuple[str, ...]:
    return tuple(phrase.strip() for phrase in phrases.split(","))
