"""The pure parts of the turn policy, case by case."""

import numpy as np
import pytest

from antiphon.engine.asr.agreement import Agreement
from antiphon.engine.config import Phrases, TurnDetection
from antiphon.engine.language.words import words_of
from antiphon.engine.turns.end_of_turn import (
    DraftState,
    Evidence,
    Pause,
    judge_pause,
    semantic_wait,
)
from antiphon.engine.turns.intent import Intent, Vocabulary, intent_of
from antiphon.engine.turns.native_table import NativeFacts, native_rule
from antiphon.engine.turns.overlap import Overlap, judge_overlap
from antiphon.engine.turns.prosody import cadence
from antiphon.engine.turns.signals import Decision, Floor, Heard
from antiphon.engine.turns.table import Facts, State, transition


def vocabulary(language="en"):
    return Vocabulary.of(Phrases(), language)


def heard(text, **changes):
    usual = {"speaking": False, "quiet_s": 0.3, "length_s": 1, "read_s": 1, "confidence": 0.9}
    return Heard(**usual | {"text": text, "settled": True, "recent_audio": None} | changes)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I’d like it, OK?", ["i'd", "like", "it", "ok"]),
        ("Uh-uh. Uh-huh.", ["uh-uh", "uh", "huh"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("我要 3 个。", ["我", "要", "3", "个"]),
    ],
)
def test_words(text, words):
    assert words_of(text) == words


@pytest.mark.parametrize(
    ("text", "language", "context", "intent"),
    [
        ("", "en", {}, Intent.NOTHING),
        ("Hahaha! Um...", "en", {}, Intent.NOTHING),
        ("Haha!", "pt", {}, Intent.NOTHING),
        ("Um.", "pt-BR", {}, Intent.REQUEST),
        ("Uh-uh.", "en", {}, Intent.REQUEST),
        ("Mm-hm.", "en", {}, Intent.REQUEST),
        ("Okay, stop now please.", "en", {}, Intent.STOP),
        ("Stop the music.", "en", {}, Intent.REQUEST),
        ("Stop.", "en", {"since_question_s": 0}, Intent.REQUEST),
        ("Stop.", "en", {"since_question_s": 7}, Intent.STOP),
        ("Stop talking.", "en", {"since_question_s": 0}, Intent.STOP),
        ("Okay, wait.", "en", {"since_question_s": 0}, Intent.STOP),
        ("Yeah, go on.", "en", {"can_pick_up": True}, Intent.GO_ON),
        ("Go on.", "en", {}, Intent.REQUEST),
    ],
)
def test_intent(text, language, context, intent):
    assert intent_of(text, vocabulary(language), **context) is intent


@pytest.mark.parametrize(
    ("evidence", "language", "wait_s"),
    [
        (Evidence("What time is it?", 0.5), "en", 0.25),
        (Evidence("Yes.", 0.0001), "en", 0.25),
        (Evidence("Uh-uh.", 0.0001), "en", 0.25),
        (Evidence("Hold on.", 0.9), "en", 0.8),
        (Evidence("I would like a", 0.5), "en", 2.0),
        (Evidence("Plan A.", 0.5), "en", 1.15),
        (Evidence("I was thinking...", 0.5), "en", 2.0),
        (Evidence("A coffee with", 0.001), "en", 2.0),
        (Evidence("Who are you with?", 0.5), "en", 0.25),
        (Evidence("It is 555 01.", 0.9), "en", 1.15),
        (Evidence("It is 555 010 1234.", 0.9), "en", 0.25),
        (Evidence("Book it", 0.1), "en", 0.96),
        (Evidence("Book it.", 0.1), "en", 0.44),
        (Evidence("Book it?", 0.1), "en", 0.25),
        (Evidence("Book it.", None), "en", 0.70),
        (Evidence("Book it.", 0.1, cadence=-1), "en", 0.76),
        (Evidence("Book it", 0.1, turn_model=0.9), "en", 0.57),
        (Evidence("Book it.", 0.9, turn_model=0.1), "en", 0.37),
        (Evidence("Next Tuesday.", 0.01), "en", 1.15),
        (Evidence("Next Tuesday.", 0.01, question="When?"), "en", 0.25),
        (Evidence("Mach das Licht an.", 0.5), "de", 0.25),
        (Evidence("我想订一张去北京的", 0.01, question="When?"), "zh", 1.15),
        (Evidence("好的。", 0.01, question="When?"), "zh", 0.25),
    ],
)
def test_wait(evidence, language, wait_s):
    assert semantic_wait(evidence, vocabulary(language)) == pytest.approx(wait_s, abs=0.01)


SEMANTIC, FIXED = TurnDetection(), TurnDetection(semantic=False)


@pytest.mark.parametrize(
    ("what", "wait_s", "detection", "draft", "pause"),
    [
        (heard("hi", speaking=True), 0.25, SEMANTIC, DraftState.READY, Pause.OPEN),
        (heard("hi"), None, SEMANTIC, DraftState.READY, Pause.OPEN),
        (heard("hi"), 0.25, SEMANTIC, DraftState.READY, Pause.OVER),
        (heard("hi"), 0.25, SEMANTIC, DraftState.NOT_WANTED, Pause.OVER),
        (heard("hi"), 0.25, TurnDetection(eagerness="low"), DraftState.READY, Pause.NEAR),
        (heard("hi"), 0.45, TurnDetection(eagerness="high"), DraftState.READY, Pause.OVER),
        (heard("hi", quiet_s=0.8), 0.25, SEMANTIC, DraftState.NOT_READY, Pause.NEAR),
        (heard("hi", quiet_s=0.9), 0.25, SEMANTIC, DraftState.NOT_READY, Pause.OVER),
        (heard("hi"), 1.0, SEMANTIC, DraftState.NOT_WANTED, Pause.OPEN),
        (heard("a", quiet_s=1.9), 2.0, SEMANTIC, DraftState.NOT_READY, Pause.OPEN),
        (heard("hi", quiet_s=2.5, settled=False), None, SEMANTIC, DraftState.READY, Pause.OPEN),
        (heard("hi", quiet_s=2.7, settled=False), None, SEMANTIC, DraftState.READY, Pause.OVER),
        (heard("um", quiet_s=0.4), 2.0, SEMANTIC, DraftState.READY, Pause.OPEN),
        (heard("um", quiet_s=0.5), 2.0, SEMANTIC, DraftState.READY, Pause.WORDLESS),
        (heard("", quiet_s=0.6, failed=True), None, SEMANTIC, DraftState.READY, Pause.OPEN),
        (heard("", quiet_s=1.2, failed=True), None, SEMANTIC, DraftState.READY, Pause.OVER),
        (heard("a", quiet_s=0.4), None, FIXED, DraftState.NOT_READY, Pause.NEAR),
        (heard("a", quiet_s=0.5), None, FIXED, DraftState.NOT_READY, Pause.OVER),
    ],
)
def test_pause(what, wait_s, detection, draft, pause):
    assert judge_pause(what, wait_s, detection, vocabulary(), draft) is pause


@pytest.mark.parametrize(
    ("what", "floor", "overlap"),
    [
        (heard("Yeah, right."), {}, Overlap.BACKCHANNEL),
        (heard("Okay, thank you."), {}, Overlap.BACKCHANNEL),
        (heard("Yeah.", quiet_s=0.2), {}, Overlap.UNCLEAR),
        (heard("Yeah.", confidence=0.3), {}, Overlap.INTERRUPTION),
        (heard("Yeah.", settled=False, read_s=0.8), {}, Overlap.LIKELY_BACKCHANNEL),
        (heard("Yeah.", settled=False, read_s=0.6), {}, Overlap.UNCLEAR),
        (heard("Yeah.", settled=False, quiet_s=0.2), {}, Overlap.UNCLEAR),
        (heard("Yeah.", settled=False, confidence=0.4), {}, Overlap.UNCLEAR),
        (heard("Yeah.", settled=False), {"since_question_s": 1}, Overlap.UNCLEAR),
        (heard("Of cord", settled=False, read_s=0.4), {}, Overlap.UNCLEAR),
        (heard("Yeah, but wait."), {}, Overlap.INTERRUPTION),
        (heard("No, thank you."), {}, Overlap.INTERRUPTION),
        (heard("Uh-uh."), {}, Overlap.INTERRUPTION),
        (heard("Achoo!"), {}, Overlap.NOISE),
        (heard("", failed=True), {}, Overlap.INTERRUPTION),
        (heard("Okay, thank", settled=False), {}, Overlap.UNCLEAR),
        (heard("Stop", settled=False), {}, Overlap.INTERRUPTION),
        (heard("What time", settled=False), {}, Overlap.INTERRUPTION),
        (heard("What time", settled=False, confidence=0.4), {}, Overlap.UNCLEAR),
        (heard("What time is it", settled=False, confidence=0.4), {}, Overlap.INTERRUPTION),
        (heard("", settled=False, read_s=1.1), {}, Overlap.UNCLEAR),
        (heard("", settled=False, read_s=1.3), {}, Overlap.DRAGGING),
        (heard("the harbour town"), {"may_echo": "In the harbour town, a"}, Overlap.NOISE),
        (heard("harbour town"), {"may_echo": "In the harbour town, a"}, Overlap.INTERRUPTION),
        (heard("No."), {"question_ends_in_s": 0.5}, Overlap.UNCLEAR),
        (heard("Yes."), {"question_ends_in_s": 1.4}, Overlap.ANSWER),
        (heard("Yes."), {"question_ends_in_s": 1.6}, Overlap.BACKCHANNEL),
        (heard("Yes."), {"since_question_s": 20}, Overlap.INTERRUPTION),
        (heard("Sure."), {"since_question_s": 5}, Overlap.INTERRUPTION),
        (heard("Sure."), {"since_question_s": 7}, Overlap.BACKCHANNEL),
        (heard("Wow."), {"since_question_s": 1}, Overlap.BACKCHANNEL),
    ],
)
def test_overlap(what, floor, overlap):
    assert judge_overlap(what, Floor(replying=True, **floor), vocabulary()) is overlap


def test_a_draft_is_withdrawn_if_its_words_turn_out_to_be_the_rooms():
    state, step = transition(State.DRAFTING, Facts(voice=True, pause=Pause.WORDLESS))
    assert (state, step.decisions) == (State.LISTENING, (Decision.WITHDRAW,))


SPEAKS_OVER_CALLER = {"waiting_speech_s": 1, "caller_has_floor": True}


@pytest.mark.parametrize(
    ("facts", "outcome"),
    [
        ({"unanswered": Intent.REQUEST}, None),
        ({"unanswered": Intent.STOP}, "DROP_AND_MUTE CANCEL_QUEUED STAY_SILENT"),
        ({"unanswered": Intent.NOTHING, "waiting_speech_s": 1}, "DROP_AND_MUTE STAY_SILENT"),
        ({"waiting_speech_s": 0}, "KEEP SPEAK"),
        (SPEAKS_OVER_CALLER, None),
        (SPEAKS_OVER_CALLER | {"waiting_speech_s": 3}, "DROP"),
        (SPEAKS_OVER_CALLER | {"paused_on": Intent.REQUEST}, "KEEP END_TURN SPEAK"),
        (SPEAKS_OVER_CALLER | {"paused_on": Intent.NOTHING}, "KEEP DISMISS SPEAK"),
        (SPEAKS_OVER_CALLER | {"paused_on": Intent.STOP}, "KEEP END_TURN"),
    ],
)
def test_native_rules(facts, outcome):
    rule = native_rule(NativeFacts(**facts))
    assert (rule and " ".join(each.name for each in (rule.speech, *rule.decisions))) == outcome


@pytest.mark.parametrize(
    ("last_hz", "last_level", "score"),
    [(150, 1, -1), (100, 0.2, 1), (220, 0.2, 1), (100, 1, 0), (150, 0.2, 0)],
)
def test_cadence_rises_with_a_change_of_pitch_and_a_fade(last_hz, last_level, score):
    time = np.arange(16_000) / 16_000
    ending = last_level * np.sin(2 * np.pi * last_hz * time[:4000])
    audio = np.concatenate([np.sin(2 * np.pi * 150 * time), ending]).astype("f")
    assert cadence(audio) == pytest.approx(score, abs=0.05)


@pytest.mark.parametrize("samples", [0, 100, 16_000])
def test_silence_has_no_cadence(samples):
    assert cadence(np.zeros(samples, "f")) == 0


@pytest.mark.parametrize(
    ("hypotheses", "confirmed"),
    [
        (["book a table for"], ""),
        (["book a cable", "book a table for two"], "book a"),
        (["book a cable", "book a table for two", "look"], "book a"),
    ],
)
def test_only_words_that_two_hypotheses_share_are_confirmed(hypotheses, confirmed):
    agreement = Agreement()
    for hypothesis in hypotheses:
        agreement.update(hypothesis, confirm=True)
    assert agreement.confirmed == confirmed


@pytest.mark.parametrize(
    ("language", "partial", "final"),
    [
        ("en", "One, two, three, four, five", "1, 2, 3, 4, 5, 6."),
        ("en", "My number is four one five five five", "My number is 415-555-0142."),
        ("en", "It is twenty five dollars and", "It is $25.50."),
        ("de", "Es ist null drei null eins", "Es ist 030 1234."),
    ],
)
def test_a_number_that_is_respelled_in_digits_is_heard_once(language, partial, final):
    agreement = Agreement()
    for hypothesis in (partial, partial, final):
        agreement.update(hypothesis, language=language)
    assert agreement.text == final
