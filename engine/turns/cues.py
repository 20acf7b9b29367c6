"""What a pause's words, and the dialogue before them, tell of whether the turn is over. Pure.

Each cue is a number. `weights.toml` says how much it counts.
"""

import math
import re
from dataclasses import dataclass

from antiphon.engine.language.lexicon import Lexicon
from antiphon.engine.language.number_words import is_number
from antiphon.engine.language.words import is_question, words_of
from antiphon.engine.turns.intent import Vocabulary, mentions

_USUAL_COMPLETENESS = 0.1
"""Stands in where the chat model cannot tell."""
_SHORT_ANSWER_WORDS = 4
_SHORT_SENTENCE_WORDS = 8
_LAST_CLAUSE_WORDS = 12


@dataclass(frozen=True)
class Evidence:
    text: str
    completeness: float | None = None
    """The LLM's probability that the sentence ends here."""
    turn_model: float | None = None
    """Smart Turn's probability that the turn is complete."""
    question: str = ""
    """What the assistant has just asked, if anything."""
    hesitancy: float = 0.0
    """The share of this caller's earlier turns in which they paused and then went on."""


def cues_of(evidence: Evidence, vocabulary: Vocabulary) -> dict[str, float]:
    lexicon = vocabulary.lexicon
    words = words_of(evidence.text)
    sentence = words_of(re.split(r"[.!?]\s", evidence.text.strip())[-1])
    # "Well, yeah, I have one" is judged by "I have one".
    gist = vocabulary.without_start(sentence, lexicon.openers)
    asks = is_question(evidence.text)
    requests = not asks and _is_request(gist, lexicon)
    states = not (asks or requests) and bool(gist) and _is_subject(gist[0], lexicon)
    only_opens = not gist
    asked = words_of(evidence.question)
    asked_openly = asks_openly(asked, lexicon)
    is_short = len(vocabulary.without_start(words, lexicon.openers)) <= _SHORT_ANSWER_WORDS
    short_answer = bool(asked) and is_short and not only_opens
    chance = _USUAL_COMPLETENESS if evidence.completeness is None else evidence.completeness
    completeness = math.log10(chance + 1e-5)
    cues = {
        "bias": 1,
        # The chat model scores the words alone, and a good short answer looks unfinished to it.
        "completeness": 0 if only_opens or short_answer else completeness,
        "question": asks,
        # A recognizer also puts its question mark after a question that has only begun.
        "question_completeness": completeness if asks and not only_opens else 0,
        # In a language without these lists, anything may or may not be a request.
        "request": requests if lexicon.wishes or asks else 0.5,
        "statement": states,
        "only_an_opening": only_opens,
        "announces_more": (
            len(gist) <= _SHORT_SENTENCE_WORDS and mentions(sentence, lexicon.announcements)
        ),
        "answer": bool(asked) and not asks,
        "yes_or_no": bool(asked) and not asked_openly and only_opens,
        "short_answer": short_answer,
        "number_in_answer": asked_openly and any(is_number(word, None) for word in words[-3:]),
        "hesitancy": 0 if asked and is_short else evidence.hesitancy,
    }
    return {name: float(value) for name, value in cues.items()}


def asks_openly(question: list[str], lexicon: Lexicon) -> bool:
    """Whether a question of these words wants more than a yes or a no."""
    return mentions(question, lexicon.question_words + lexicon.asked_for)


def _is_subject(word: str, lexicon: Lexicon) -> bool:
    return word.partition("'")[0] in lexicon.subjects


def _is_request(words: list[str], lexicon: Lexicon) -> bool:
    """A wish, as "I'd like a table" is, or an order: some verb, and at once what it acts on."""
    if mentions(words[:_LAST_CLAUSE_WORDS], lexicon.wishes):
        return True
    if len(words) < 2 or _is_subject(words[0], lexicon) or words[0] in lexicon.often_dangling:
        return False
    # A recognizer often leaves out a question's mark.
    is_unmarked_question = words[0] in lexicon.question_words
    return is_unmarked_question or words[1] in lexicon.objects or is_number(words[1], None)
