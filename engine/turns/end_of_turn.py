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
from antiphon.engine.turns.dictation import is_dictating
from antiphon.engine.turns.intent import Intent, Vocabulary, intent_of
from antiphon.engine.turns.signals import Heard
from antiphon.engine.turns.tuning import TUNING


class Pause(Enum):
    """What the caller's present silence amounts to."""

    OPEN = auto()
    """They are speaking, or may well go on."""
    NEAR = auto()
    """The turn is likely to end, so a reply is worth drafting."""
    OVER = auto()
    WORDLESS = auto()
    """The utterance was only a noise."""


class DraftState(Enum):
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
    question: str = ""
    """What the assistant has just asked, if anything."""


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
    dictating = is_dictating(text, evidence.question, lexicon)

    if dictating and last in lexicon.joiners + lexicon.copulas:
        return TUNING.unfinished_s
    if last in lexicon.dangling:
        meant = closed and (evidence.completeness or 0) > TUNING.closed_completeness
        return TUNING.doubtful_s if meant else TUNING.unfinished_s
    if intent_of(text, vocabulary) is Intent.STOP:
        return TUNING.after_stop_s
    if not trails_off and not vocabulary.content(words, whole_turns):
        return TUNING.shortest_s

    score = _score(evidence, closed)
    may_dangle = last in lexicon.often_dangling
    if evidence.question and len(words) <= TUNING.short_answer_words and not may_dangle:
        score += TUNING.short_answer
    if trails_off or (may_dangle and score < TUNING.dangling_score):
        return TUNING.unfinished_s
    if dictating:
        return TUNING.dictating_s
    scores = [TUNING.doubtful_score, TUNING.finished_score]
    return float(np.interp(score, scores, [TUNING.doubtful_s, TUNING.shortest_s]))


def _score(evidence: Evidence, closed: bool) -> float:
    """The base-10 logarithm of the chance that the turn is over."""
    completeness = evidence.completeness
    score = TUNING.unknown_score if completeness is None else math.log10(completeness + 1e-5)
    if is_question(evidence.text):
        score += TUNING.question_mark
    else:
        score += TUNING.full_stop if closed else TUNING.no_punctuation
    score += TUNING.cadence * evidence.cadence
    if evidence.turn_model is not None:
        agrees = evidence.turn_model > 0.5
        score += TUNING.turn_model_agrees if agrees else TUNING.turn_model_objects
    return score


def judge_pause(
    heard: Heard,
    wait_s: float | None,
    detection: TurnDetection,
    vocabulary: Vocabulary,
    draft: DraftState,
) -> Pause:
    """Classifies the caller's present silence.

    `wait_s` is how much silence ends the turn after these words, or None until that is known.
    """
    if heard.speaking:
        return Pause.OPEN
    scale = TUNING.eagerness[detection.eagerness]
    longest_s = max(TUNING.unfinished_s, wait_s or 0)
    limit = longest_s * scale + TUNING.draft_grace_s if detection.semantic else detection.silence_s
    if heard.settled and heard.failed:
        # Speech that could not be transcribed is still a turn, so that its failure is reported.
        return Pause.OVER if heard.quiet_s >= min(limit, TUNING.doubtful_s) else Pause.OPEN
    if heard.settled and not vocabulary.has_words(heard.text):
        return Pause.WORDLESS if heard.quiet_s >= min(limit, TUNING.after_sound_s) else Pause.OPEN
    if heard.quiet_s >= limit:
        return Pause.OVER
    if not heard.settled or (detection.semantic and wait_s is None):
        return Pause.OPEN
    wait = wait_s * scale if detection.semantic and wait_s is not None else limit
    worth_drafting = not detection.semantic or (wait_s or 0) < TUNING.unfinished_s
    # While the draft is not ready, ending the turn would bring no sound any sooner. So the turn
    # stays open a little longer, in case the caller goes on.
    if heard.quiet_s >= wait + (TUNING.draft_grace_s if draft is DraftState.NOT_READY else 0):
        return Pause.OVER
    return Pause.NEAR if draft is not DraftState.NOT_WANTED and worth_drafting else Pause.OPEN
