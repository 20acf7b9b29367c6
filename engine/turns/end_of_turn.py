"""Decides how long a pause must last to end the caller's turn.

No single signal tells a finished request from a hesitation, so none decides alone. Together they
set the wait: a quarter of a second when all agree that the turn is over, two when it hangs on "um".
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from antiphon.engine.config import TurnDetection
from antiphon.engine.language.words import is_question, words_of
from antiphon.engine.turns.intent import Intent, Vocabulary, intent_of
from antiphon.engine.turns.signals import Heard

SHORTEST_S = 0.25
DOUBTFUL_S = 1.15
UNFINISHED_S = 2.0
# "Wait" gets no answer, so there is no hurry, and a request often follows it.
_AFTER_STOP_S = 0.8
# "Um" may open a turn, so a sound is not dismissed the moment it ends.
_AFTER_SOUND_S = 0.5
_SCALE = {"low": 2.0, "medium": 1.0, "auto": 1.0, "high": 0.6}
# The turn stays open this much longer for the sake of a draft that is not ready.
_DRAFT_GRACE_S = 0.6
_LONGEST_SHORT_ANSWER = 4
_PHONE_NUMBER_DIGITS = 10


class Pause(Enum):
    """What the caller's present silence amounts to."""

    OPEN = auto()
    """They are speaking, or may well go on."""
    NEAR = auto()
    """The turn is likely to end, so a reply is worth drafting."""
    OVER = auto()
    WORDLESS = auto()
    """The utterance was only a noise."""


class Draft(Enum):
    """How far the reply to the open utterance has got."""

    NOT_WANTED = auto()
    NOT_READY = auto()
    READY = auto()


@dataclass(frozen=True)
class Evidence:
    text: str
    completeness: float | None = None
    """The LLM's probability that the sentence ends here."""
    cadence: float = 0.0
    """From -1, a voice held level, to 1, one that falls and fades."""
    turn_model: float | None = None
    """Smart Turn's probability that the turn is complete."""
    answers_question: bool = False


def semantic_wait(evidence: Evidence, vocabulary: Vocabulary) -> float:
    """The seconds of silence after these words that end the turn."""
    lexicon = vocabulary.lexicon
    phrases = vocabulary.phrases
    text = evidence.text.rstrip()
    words = words_of(text)
    last = words[-1] if words else ""
    trails_off = text.endswith(("...", "…", ",", "-", "—"))
    closed = text.endswith((".", "!", "?", "。", "？", "！", "।")) and not trails_off
    whole_turns = lexicon.short_turns + phrases.backchannels + phrases.continue_phrases

    if last in lexicon.dangling:
        return DOUBTFUL_S if closed and (evidence.completeness or 0) > 0.1 else UNFINISHED_S
    if intent_of(text, vocabulary) is Intent.STOP:
        return _AFTER_STOP_S
    if not trails_off and not vocabulary.content(words, whole_turns):
        return SHORTEST_S

    # The score is the base-10 logarithm of the chance that the turn is over.
    score = -1.2 if evidence.completeness is None else math.log10(evidence.completeness + 1e-5)
    score += 0.3 if is_question(text) else 0.15 if closed else -0.25
    score += 0.25 * evidence.cadence
    if evidence.turn_model is not None:
        score += 0.3 if evidence.turn_model > 0.5 else -0.9
    may_dangle = last in lexicon.often_dangling
    if evidence.answers_question and len(words) <= _LONGEST_SHORT_ANSWER and not may_dangle:
        score += 1.5
    if trails_off or (may_dangle and score < -1.5):
        return UNFINISHED_S
    # People dictate a number in groups, and pause between them.
    if 2 <= _trailing_digits(words, lexicon.digits) < _PHONE_NUMBER_DIGITS:
        return DOUBTFUL_S
    return float(np.interp(score, [-1.4, -0.7], [DOUBTFUL_S, SHORTEST_S]))


def judge_pause(
    heard: Heard,
    wait_s: float | None,
    detection: TurnDetection,
    vocabulary: Vocabulary,
    draft: Draft,
) -> Pause:
    """`wait_s` is the result of `semantic_wait`, or None while that is still being worked out."""
    if heard.speaking:
        return Pause.OPEN
    scale = _SCALE[detection.eagerness]
    limit = UNFINISHED_S * scale + _DRAFT_GRACE_S if detection.semantic else detection.silence_s
    if heard.settled and heard.failed:
        # Speech that could not be transcribed is still a turn, so that its failure is reported.
        return Pause.OVER if heard.quiet_s >= min(limit, DOUBTFUL_S) else Pause.OPEN
    if heard.settled and not vocabulary.has_words(heard.text):
        return Pause.WORDLESS if heard.quiet_s >= min(limit, _AFTER_SOUND_S) else Pause.OPEN
    if heard.quiet_s >= limit:
        return Pause.OVER
    if not heard.settled or (detection.semantic and wait_s is None):
        return Pause.OPEN
    wait = wait_s * scale if detection.semantic and wait_s is not None else limit
    worth_drafting = not detection.semantic or (wait_s or 0) < UNFINISHED_S
    # Until the reply is ready nothing is lost by listening on, and the caller may yet go on.
    if heard.quiet_s >= wait + (_DRAFT_GRACE_S if draft is Draft.NOT_READY else 0):
        return Pause.OVER
    return Pause.NEAR if draft is not Draft.NOT_WANTED and worth_drafting else Pause.OPEN


def _trailing_digits(words: list[str], digit_words: tuple[str, ...]) -> int:
    count = 0
    for word in reversed(words):
        if not (word in digit_words or word.isdecimal()):
            break
        count += len(word) if word.isdecimal() else 1
    return count
