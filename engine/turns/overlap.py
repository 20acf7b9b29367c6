"""Judges a sound that the caller makes over a reply."""

import math
from collections.abc import Sequence
from enum import Enum, auto

from antiphon.engine.language.words import is_question, words_of
from antiphon.engine.tts.speech import Word
from antiphon.engine.turns.intent import Vocabulary, mentions
from antiphon.engine.turns.signals import Floor, Heard

# Longer than the gap in "yeah, but wait".
_RESUME_AFTER_S = 0.22
_LONGEST_WORDLESS_HOLD_S = 1.2
# Resuming over a misheard "stop" is worse than stopping for a mumbled "yeah".
_CLEAR_BACKCHANNEL = 0.45
_CLEAR_PARTIAL = 0.45
LAST_WORD_S = 0.6
"""A question with no more than this left is not held: the caller is answering it."""
_LAST_PHRASE_S = 1.5


class Overlap(Enum):
    UNCLEAR = auto()
    INTERRUPTION = auto()
    BACKCHANNEL = auto()
    ANSWER = auto()
    """A backchannel's words, but over the end of a question."""
    NOISE = auto()
    DRAGGING = auto()
    """Still going on, and still without a word."""


def judge_overlap(heard: Heard, floor: Floor, vocabulary: Vocabulary) -> Overlap:
    if floor.question_ends_in_s < LAST_WORD_S:
        return Overlap.UNCLEAR
    phrases = vocabulary.phrases
    words = [] if _is_echo(heard.text, floor.may_echo) else words_of(heard.text)
    content = vocabulary.content(words, phrases.backchannels + phrases.continue_phrases)
    if not heard.settled:
        # The last word of a partial transcript may be half of another.
        enough = len(content) > 1 or mentions(content, phrases.stop_phrases)
        if enough and (heard.confidence >= _CLEAR_PARTIAL or len(content) > 3):
            return Overlap.INTERRUPTION
        dragging = not content and heard.read_s > _LONGEST_WORDLESS_HOLD_S
        return Overlap.DRAGGING if dragging else Overlap.UNCLEAR
    mumbled = vocabulary.content(words) and heard.confidence < _CLEAR_BACKCHANNEL
    # Speech that the recognizer failed on may have been "stop".
    if content or mumbled or heard.failed:
        return Overlap.INTERRUPTION
    if heard.quiet_s < _RESUME_AFTER_S:
        return Overlap.UNCLEAR
    if not (words and vocabulary.has_words(heard.text)):
        return Overlap.NOISE
    if floor.question_ends_in_s < _LAST_PHRASE_S:
        return Overlap.ANSWER
    if vocabulary.answers_question(heard.text, floor.since_question_s):
        return Overlap.INTERRUPTION
    return Overlap.BACKCHANNEL


def speech_since_question(words: Sequence[Word], heard_s: float) -> float:
    """The seconds of a reply that have played since its latest question, if it had one."""
    for word in reversed(words):
        if word.end_s <= heard_s + LAST_WORD_S and is_question(word.text):
            return max(0.0, heard_s - word.end_s)
    return math.inf


def _is_echo(text: str, just_said: str) -> bool:
    """What slips past the echo canceller is a run of the assistant's own words."""
    words = words_of(text)
    return len(words) > 2 and f" {' '.join(words)} " in f" {' '.join(words_of(just_said))} "
