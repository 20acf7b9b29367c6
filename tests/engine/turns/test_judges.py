"""The pure parts of the turn policy, case by case."""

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
        (Evidence("555 010 1234.", 0.9, question="And your number?"), "en", 0.25),
        (Evidence("4539 1782 6314.", 0.9, question="And your number?"), "en", 1.15),
        (Evidence("4539 1782 63.", 0.9, question="What is your card number?"), "en", 1.15),
        (Evidence("4539 1782 6314 9275.", 0.9, question="What is your card number?"), "en", 0.25),
        (Evidence("0049 301 586.", 0.9, question="And your number?"), "en", 1.15),
        (Evidence("07700 900123.", 0.9, question="And your number?"), "en", 0.25),
        (Evidence("It's spelled SIO", 0.9), "en", 1.15),
        (Evidence("Hello.", 0.9), "en", 0.7),
        (Evidence("Hello?", 0.9), "en", 0.25),
        (Evidence("I'd like a large coffee.", 0.3), "en", 0.25),
        (Evidence("Well, play some jazz.", 0.3), "en", 0.25),
        (Evidence("Sure.", 0.01, question="Shall I book it?"), "en", 0.25),
        (Evidence("Yeah.", 0.01), "en", 2.0),
        (Evidence("Sorry, I got that wrong.", 0.6), "en", 1.83),
        (Evidence("I have a question.", 0.6), "en", 2.0),
        (Evidence("Book it?", 0.2), "en", 0.25),
        (Evidence("Can I get him?", 0.005), "en", 2.0),
        (Evidence("Can I have a latte with?", 0.001), "en", 2.0),
        (Evidence("Next Tuesday.", 0.01), "en", 2.0),
        (Evidence("Next Tuesday.", 0.01, question="When?"), "en", 0.25),
        (Evidence("Mach das Licht an.", 0.5), "de", 0.25),
        (Evidence("我想订一张去北京的", 0.01, question="When?"), "zh", 1.74),
        (Evidence("好的。", 0.01, question="When?"), "zh", 0.25),
    ],
)
def test_wait(evidence, language, wait_s):
    assert semantic_wait(evidence, vocabulary(language)) == pytest.approx(wait_s, abs=0.01)


@pytest.mark.parametrize(
    ("sooner", "later"),
    [
        ({"completeness": 0.9}, {"completeness": 0.3}),
        ({"turn_model": 0.9}, {}),
        ({}, {"turn_model": 0.1}),
        ({}, {"hesitancy": 0.1}),
        ({"question": "When do you arrive?"}, {}),
        ({"text": "We want to arrive on Friday."}, {}),
    ],
)
def test_each_piece_of_evidence_moves_the_wait_its_own_way(sooner, later):
    def wait_s(changes):
        usual = {"text": "We arrive on Friday.", "completeness": 0.6}
        return semantic_wait(Evidence(**usual | changes), vocabulary())

    assert wait_s(sooner) < wait_s(later) - 0.1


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
        (heard("a", quiet_s=1.3), 2.0, SEMANTIC, DraftState.NOT_READY, Pause.OPEN),
        (heard("a", quiet_s=1.9), 2.0, SEMANTIC, DraftState.READY, Pause.NEAR),
        (heard("a", quiet_s=2.0), 2.0, SEMANTIC, DraftState.READY, Pause.OVER),
        (heard("hi", quiet_s=2.5, settled=False), None, SEMANTIC, DraftState.READY, Pause.OPEN),
        (heard("hi", quiet_s=2.7, settled=False), None, SEMANTIC, DraftState.READY, Pause.OVER),
        (heard("um", quiet_s=0.4), 2.0, SEMANTIC, DraftState.READY, Pause.OPEN),
        (heard("um", quiet_s=0.5), 2.0, SEMANTIC, DraftState.READY, Pause.WORDLESS),
        (heard("", quiet_s=0.5, length_s=0.3), None, SEMANTIC, DraftState.READY, Pause.WORDLESS),
        (heard("", quiet_s=1.1), None, SEMANTIC, DraftState.READY, Pause.OPEN),
        (heard("", quiet_s=1.2), None, SEMANTIC, DraftState.READY, Pause.WORDLESS),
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
