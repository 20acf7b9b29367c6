import pytest

from antiphon.engine.forms.outcomes import Outcome, outcome_of


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        (None, Outcome.DONE),
        ([], Outcome.DONE),
        ({"reference": "60417", "has_wifi": False}, Outcome.DONE),
        ({"ok": True, "message": "No fee was charged"}, Outcome.DONE),
        ({"status": "queued"}, Outcome.DONE),
        ({"error": None, "code": 200}, Outcome.DONE),
        ("Payment sent. No further action is needed.", Outcome.DONE),
        ({"id": 7, "address": {"city": "Reno", "state": "NV"}}, Outcome.DONE),
        (False, Outcome.FAILED),
        ({"id": 7, "error": {"message": "Card declined"}}, Outcome.FAILED),
        ({"data": {"success": False}}, Outcome.FAILED),
        ({"code": 402}, Outcome.FAILED),
        ({"sent": False}, Outcome.FAILED),
        ({"status": "pending_approval"}, Outcome.OPEN),
    ],
)
def test_a_result_that_says_how_it_went(result, outcome):
    assert outcome_of(result) is outcome


@pytest.mark.parametrize("words", ["Not sent.", "Fully booked.", "Insufficient funds"])
def test_other_words_are_left_to_the_reader(words):
    assert outcome_of(words) == outcome_of({"id": 7, "message": words}) == words
