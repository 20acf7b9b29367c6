"""Decides how long a pause must last to end the caller's turn.

No single signal tells a finished request from a hesitation. A fitted model weighs them all
(`cues.py`), and its odds set the wait: a quarter of a second after a clear question, and two
after an opening "yeah". A few cases that the model's data lack have rules of their own.
"""

from enum import Enum, auto

from antiphon.engine.config import TurnDetection
from antiphon.engine.language.words import is_question, words_of
from antiphon.engine.turns.cues import Evidence, cues_of
from antiphon.engine.turns.dictation import is_dictating
from antiphon.engine.turns.fitted import END_OF_TURN, Weights, log_odds
from antiphon.engine.turns.intent import Intent, Vocabulary, intent_of, mentions
from antiphon.engine.turns.signals import Heard
from antiphon.engine.turns.tuning import TUNING

_AWAITING_REPLY = ("question", "request", "short_answer", "yes_or_no")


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


def semantic_wait(
    evidence: Evidence, vocabulary: Vocabulary, weights: Weights = END_OF_TURN
) -> float:
    """The seconds of silence after these words that end the turn."""
    if (wait_s := ruled_wait(evidence, vocabulary)) is not None:
        return wait_s
    cues = cues_of(evidence, vocabulary)
    odds = log_odds(weights, cues)
    odds += TUNING.awaits_reply * max(cues[name] for name in _AWAITING_REPLY)
    if evidence.turn_model is not None:
        agrees = evidence.turn_model > 0.5
        odds += TUNING.turn_model_agrees if agrees else TUNING.turn_model_objects
    # Each further second of silence makes it some factor less likely that the caller goes on. So
    # the best wait rises in a straight line as the logarithm of the odds falls.
    wait_s = TUNING.shortest_s + max(0, TUNING.sure_odds - odds) * TUNING.wait_per_odds_s
    return min(wait_s, TUNING.unfinished_s)


def ruled_wait(evidence: Evidence, vocabulary: Vocabulary) -> float | None:
    """The wait after words that break off, are dictated or stand alone. None for any others."""
    lexicon = vocabulary.lexicon
    text = evidence.text.rstrip()
    words = words_of(text)
    last = words[-1] if words else ""
    complete = (evidence.completeness or 0) > TUNING.closed_completeness
    # Parakeet often ends a whole request on a comma.
    trails_off = text.endswith(("...", "…", "-", "—")) or (text.endswith(",") and not complete)
    closed = text.endswith((".", "!", "?", "。", "？", "！", "।")) and not trails_off
    dictating = is_dictating(text, evidence.question, lexicon)
    if dictating and last in lexicon.joiners + lexicon.copulas:
        return TUNING.unfinished_s
    if last in lexicon.dangling:
        return TUNING.doubtful_s if closed and complete else TUNING.unfinished_s
    if intent_of(text, vocabulary) is Intent.STOP:
        return TUNING.after_stop_s
    if trails_off or (last in lexicon.often_dangling and not complete):
        return TUNING.unfinished_s
    whole_turns = lexicon.short_turns + lexicon.clear_answers + vocabulary.phrases.continue_phrases
    if mentions(words, whole_turns) and not vocabulary.content(words, whole_turns):
        greets = mentions(words, lexicon.nudges) and not is_question(text)
        return TUNING.after_greeting_s if greets else TUNING.shortest_s
    return TUNING.dictating_s if dictating else None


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
        # A number's first digits may give no text alone, and yet be understood with the rest.
        may_be_words = not heard.text and heard.length_s >= TUNING.shortest_phrase_s
        wait = TUNING.dictating_s if may_be_words else TUNING.after_sound_s
        return Pause.WORDLESS if heard.quiet_s >= min(limit, wait) else Pause.OPEN
    if heard.quiet_s >= limit:
        return Pause.OVER
    if not heard.settled or (detection.semantic and wait_s is None):
        return Pause.OPEN
    wait = wait_s * scale if detection.semantic and wait_s is not None else limit
    # After words that look unfinished, a draft is likely to be wasted until the wait is nearly up.
    looks_unfinished = detection.semantic and (wait_s or 0) >= TUNING.unfinished_s
    worth_drafting = not looks_unfinished or heard.quiet_s >= wait - TUNING.draft_grace_s
    # While the draft is not ready, ending the turn would bring no sound any sooner. So the turn
    # stays open a little longer, in case the caller goes on.
    if heard.quiet_s >= wait + (TUNING.draft_grace_s if draft is DraftState.NOT_READY else 0):
        return Pause.OVER
    return Pause.NEAR if draft is not DraftState.NOT_WANTED and worth_drafting else Pause.OPEN
