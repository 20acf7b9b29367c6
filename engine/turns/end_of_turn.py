"""Decides how long a pause must last to end the caller's turn.

No single signal tells a finished request from a hesitation, so none decides alone. Together they
set the wait: a quarter of a second when all agree that the turn is over, two when it hangs on "um".
"""

import math
import re
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from antiphon.engine.config import Phrases, TurnDetection
from antiphon.engine.turns.intent import Intent, has_words, intent_of, without, words_of
from antiphon.engine.turns.signals import Heard

SHORTEST_S, DOUBTFUL_S, UNFINISHED_S = 0.25, 1.15, 2.0
# "Wait" gets no answer, so there is no hurry, and a request often follows it.
_AFTER_STOP_S = 0.8
_SCALE = {"low": 2.0, "medium": 1.0, "auto": 1.0, "high": 0.6}
# The turn stays open this much longer for the sake of a draft that is not ready.
_DRAFT_GRACE_S = 0.6

# English words that hardly ever end a sentence, and words that are a whole answer.
_DANGLING = "a an the and or but because if my your our their um uh er erm than i i'm i'd".split()
_OFTEN_DANGLING = "with of to for from at in on about like some is are was so also then".split()
_ANSWERS = ("no", "nope", "maybe", "please", "thanks", "thank you", "hello", "hi", "bye")
_DIGIT_WORDS = "zero oh one two three four five six seven eight nine".split()


class Pause(Enum):
    OPEN = auto()
    NEAR = auto()
    OVER = auto()
    WORDLESS = auto()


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


def semantic_wait(evidence: Evidence, phrases: Phrases) -> float:
    text, words = evidence.text.rstrip(), words_of(evidence.text)
    trails_off = text.endswith(("...", "…", ",", "-", "—"))
    closed = text.endswith((".", "!", "?", "。", "？", "！")) and not trails_off
    last = words[-1] if words else ""
    stock = _ANSWERS + phrases.backchannels + phrases.continue_phrases
    if last in _DANGLING and not text.lower().endswith(("huh", "huh.")):
        return DOUBTFUL_S if closed and (evidence.completeness or 0) > 0.1 else UNFINISHED_S
    if intent_of(text, phrases, can_pick_up=False) is Intent.STOP:
        return _AFTER_STOP_S
    if not trails_off and not without(words, stock):
        return SHORTEST_S

    # Powers of ten of the chance that the turn is over.
    score = -1.2 if evidence.completeness is None else math.log10(evidence.completeness + 1e-5)
    score += 0.3 if text.endswith("?") else 0.15 if closed else -0.25
    score += 0.25 * evidence.cadence
    if evidence.turn_model is not None:
        score += 0.3 if evidence.turn_model > 0.5 else -0.9
    if evidence.answers_question and len(words) <= 4 and last not in _OFTEN_DANGLING:
        score += 1.5
    if trails_off or (last in _OFTEN_DANGLING and score < -1.5):
        return UNFINISHED_S
    if 2 <= _trailing_digits(words) < 10:
        return DOUBTFUL_S
    return float(np.interp(score, [-1.4, -0.7], [DOUBTFUL_S, SHORTEST_S]))


def judge_pause(
    heard: Heard,
    wait_s: float | None,
    detection: TurnDetection,
    phrases: Phrases,
    draft_ready: bool | None,
) -> Pause:
    """`wait_s` is None until the evidence is in, and `draft_ready` if there is to be no draft."""
    if heard.speaking:
        return Pause.OPEN
    scale = _SCALE[detection.eagerness]
    limit = UNFINISHED_S * scale + _DRAFT_GRACE_S if detection.semantic else detection.silence_s
    if heard.settled and not has_words(heard.text, phrases):
        # "Um" may open a turn, so a sound is not dismissed the moment it ends.
        return Pause.WORDLESS if heard.quiet_s >= min(limit, 0.5) else Pause.OPEN
    if heard.quiet_s >= limit:
        return Pause.OVER
    if not heard.settled or (detection.semantic and wait_s is None):
        return Pause.OPEN
    wait = wait_s * scale if detection.semantic and wait_s is not None else limit
    # Until the reply is ready nothing is lost by listening on, and the caller may yet go on.
    if heard.quiet_s >= wait + (_DRAFT_GRACE_S if draft_ready is False else 0):
        return Pause.OVER
    worth_drafting = not detection.semantic or (wait_s or 0) < UNFINISHED_S
    return Pause.NEAR if draft_ready is not None and worth_drafting else Pause.OPEN


def _trailing_digits(words: list[str]) -> int:
    count = 0
    for word in reversed(words):
        if not (word in _DIGIT_WORDS or re.fullmatch(r"\d+", word)):
            break
        count += len(word) if word.isdigit() else 1
    return count
