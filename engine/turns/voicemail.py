"""Tells a recorded greeting from a person, by the first things that are said on an outbound call.

Hanging up on a person is the worse mistake, so each rule asks for something that people seldom do.
"""

from antiphon.engine.language.lexicon import all_lexicons
from antiphon.engine.language.words import is_question, words_of
from antiphon.engine.turns.intent import mentions

_LONGEST_HELLO_S = 4
_HIGHEST_RINGING_HZ = 520


def is_recorded(text: str) -> bool:
    """A person who offers to take a message asks a question. A recording gives an order."""
    # The greeting's language is the callee's, and need not be the agent's.
    phrases = (phrase for lexicon in all_lexicons() for phrase in lexicon.voicemail)
    return not is_question(text) and mentions(words_of(text), phrases)


def is_long_winded(text: str, spoken_s: float) -> bool:
    """Such a greeting is worth a moment's wait for a beep, in any language."""
    return spoken_s > _LONGEST_HELLO_S and not is_question(text)


def is_no_ringing(hertz: float) -> bool:
    """A switchboard may pick up and then ring an extension, with a tone of 400 to 480 Hz."""
    return hertz > _HIGHEST_RINGING_HZ
