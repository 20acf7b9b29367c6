"""The words that the turn policy knows, for each language that it has rules for."""

import re
from dataclasses import dataclass

from antiphon.engine.language.codes import language_code

# How recognizers spell laughs, sneezes and sighs, whatever the language.
_SOUNDS = (
    r"(?:a?h+[aeiou]+){2,}h*|ha+h?|heh|a+h*h|aa+|aw+|o+h+|oo+h*|u+h+|ugh|h+m+|mm+h*m*"
    r"|ph?f+t*|phew|sigh|ahem|a?h?t?ch(?:oo+|u+h?)|s+h+|ts+k*"
)


@dataclass(frozen=True)
class Lexicon:
    """The defaults suit a language without rules: no word is special."""

    sounds: re.Pattern[str] = re.compile(_SOUNDS)
    """Matches a word that is only a noise or a hesitation."""
    dangling: tuple[str, ...] = ()
    """Words that hardly ever end a sentence."""
    often_dangling: tuple[str, ...] = ()
    """Words that usually have more after them."""
    digits: tuple[str, ...] = ()
    courtesies: tuple[str, ...] = ()
    """Words that change nothing in "okay, stop now please"."""
    short_turns: tuple[str, ...] = ()
    """Phrases that are a whole turn by themselves."""
    clear_answers: tuple[str, ...] = ()
    """Phrases that answer a question, however long ago it was asked."""
    weak_answers: tuple[str, ...] = ()
    """Phrases that answer a recent question, and otherwise mean "I follow" or "be quiet"."""


ENGLISH = Lexicon(
    # "Um" and "er" are real words in Portuguese and German.
    sounds=re.compile(_SOUNDS + r"|u+m+|e+r+m*"),
    dangling=tuple(
        "a an the and or but because if my your our their um uh er erm than i i'm i'd".split()
    ),
    often_dangling=tuple(
        "with of to for from at in on about like some is are was so also then".split()
    ),
    digits=tuple("zero oh one two three four five six seven eight nine".split()),
    courtesies=tuple("please okay ok no now just sorry yeah hey thanks".split()),
    short_turns=(*"no nope uh-uh maybe please thanks hello hi bye".split(), "thank you"),
    clear_answers=("yes",),
    weak_answers=(
        *"yeah yep yup ya okay ok sure right alright exactly great good stop".split(),
        *("of course", "no way", "mm-hm", "mm-hmm", "mhm", "uh-huh"),
    ),
)
_LEXICONS = {"en": ENGLISH}
_NO_RULES = Lexicon()


def lexicon_for(language: str | None) -> Lexicon:
    """English is assumed until something names the language."""
    return _LEXICONS.get(language_code(language or "en"), _NO_RULES)
