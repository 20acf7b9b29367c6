"""Judges a sound that the caller makes over a reply."""

import math
from collections.abc import Sequence
from enum import Enum, auto

from antiphon.engine.config import Phrases
from antiphon.engine.language.words import is_question, words_of
from antiphon.engine.tts.speech import Word
from antiphon.engine.turns.intent import Intent, Vocabulary, intent_of, mentions
from antiphon.engine.turns.signals import Floor, Heard, OnInterruption
from antiphon.engine.turns.tuning import TUNING


class Overlap(Enum):
    """What a sound over a reply amounts to."""

    UNCLEAR = auto()
    """The reply stays held."""
    INTERRUPTION = auto()
    BACKCHANNEL = auto()
    LIKELY_BACKCHANNEL = auto()
    """The reply goes on while the last of the sound is transcribed."""
    ANSWER = auto()
    """A word such as "yeah" over the end of a question. The reply plays out, and it is then a turn.
    """
    NOISE = auto()
    DRAGGING = auto()
    """A long sound with no word in it so far. The reply goes on, and words may yet stop it."""


def judge_overlap(heard: Heard, floor: Floor, vocabulary: Vocabulary) -> Overlap:
    # "Hello?" must not throw away the reply that it is waiting for, nor follow one as a turn.
    waits = floor.not_yet_heard or floor.on_interruption is OnInterruption.DEFER
    if waits and _only_nudges(heard, vocabulary):
        return follow_verdict(Overlap.BACKCHANNEL, heard)
    if floor.question_ends_in_s < TUNING.last_word_s:
        return Overlap.UNCLEAR
    phrases = vocabulary.phrases
    words = [] if _is_echo(heard.text, floor.may_echo) else words_of(heard.text)
    content = vocabulary.content(words, phrases.backchannels + phrases.continue_phrases)
    if not heard.settled:
        if content:
            return Overlap.INTERRUPTION if _is_enough(content, heard, phrases) else Overlap.UNCLEAR
        if (
            words
            and _is_nearly_over(heard)
            and _meaning(heard, floor, vocabulary) is Overlap.BACKCHANNEL
        ):
            return Overlap.LIKELY_BACKCHANNEL
        dragging = heard.read_s > TUNING.longest_wordless_hold_s
        return Overlap.DRAGGING if dragging else Overlap.UNCLEAR
    mumbled = vocabulary.content(words) and heard.confidence < TUNING.clear_backchannel
    # Speech that the recognizer failed on may have been "stop".
    if content or mumbled or heard.failed:
        return Overlap.INTERRUPTION
    if heard.quiet_s < TUNING.resume_after_s:
        return Overlap.UNCLEAR
    return _meaning(heard, floor, vocabulary) if words else Overlap.NOISE


def _only_nudges(heard: Heard, vocabulary: Vocabulary) -> bool:
    nudges = vocabulary.lexicon.nudges
    words = words_of(heard.text)
    if not (heard.settled or heard.failed):
        # A partial transcript may end in the middle of "are you there".
        return bool(words) and set(words) <= set(words_of(" ".join(nudges)))
    return mentions(words, nudges) and not vocabulary.content(words, nudges) and not heard.failed


def _is_enough(content: list[str], heard: Heard, phrases: Phrases) -> bool:
    """Whether a partial transcript shows an interruption. Its last word may be half of another."""
    several = len(content) > 1 and heard.read_s >= TUNING.shortest_phrase_s
    enough = several or mentions(content, phrases.stop_phrases)
    return enough and (heard.confidence >= TUNING.clear_partial or len(content) > 3)


def _is_nearly_over(heard: Heard) -> bool:
    """The caller has stopped, and a clear partial transcript lacks only the sound's fading end."""
    nearly_read = heard.length_s - heard.read_s <= TUNING.fading_end_s
    clear = heard.confidence >= TUNING.clear_partial
    return nearly_read and clear and heard.quiet_s >= TUNING.resume_after_s


def _meaning(heard: Heard, floor: Floor, vocabulary: Vocabulary) -> Overlap:
    """Classifies a sound whose only words, if it has any, are those of backchannels."""
    if not vocabulary.has_words(heard.text):
        return Overlap.NOISE
    if floor.question_ends_in_s < TUNING.last_phrase_s:
        return Overlap.ANSWER
    if vocabulary.answers_question(heard.text, floor.since_question_s):
        return Overlap.INTERRUPTION
    return Overlap.BACKCHANNEL


def follow_verdict(verdict: Overlap, heard: Heard) -> Overlap:
    """Keeps a plugin judge's verdict from dismissing a sound that is not over yet.

    The judge is asked once for each transcript, and cannot wait for the pause as the rules do. It
    may call "yeah" a backchannel when "but wait" is about to follow. Until the sound has ended,
    that verdict therefore at most resumes the reply, and the utterance stays open.
    """
    over = heard.settled and heard.quiet_s >= TUNING.resume_after_s
    if verdict in (Overlap.BACKCHANNEL, Overlap.NOISE) and not over:
        early = Overlap.DRAGGING if verdict is Overlap.NOISE else Overlap.LIKELY_BACKCHANNEL
        return Overlap.UNCLEAR if heard.settled else early
    return verdict


def is_going_on(heard: Heard, floor: Floor, vocabulary: Vocabulary) -> bool:
    """Whether an interruption is really the rest of the turn that the reply was answering."""
    onset_s = floor.answered_for_s - heard.length_s - heard.quiet_s
    if onset_s > TUNING.false_start_s or floor.since_question_s < math.inf:
        return False
    return intent_of(heard.text, vocabulary) is Intent.REQUEST


def speech_since_question(words: Sequence[Word], heard_s: float) -> float:
    """The seconds of a reply that have played since its latest question, if it had one."""
    for word in reversed(words):
        if word.end_s <= heard_s + TUNING.last_word_s and is_question(word.text):
            return max(0.0, heard_s - word.end_s)
    return math.inf


def _is_echo(text: str, just_said: str) -> bool:
    """Whether the transcript is a run of the assistant's words that got past the canceller."""
    words = words_of(text)
    return len(words) > 2 and f" {' '.join(words)} " in f" {' '.join(words_of(just_said))} "
