import pytest

from antiphon.engine.forms.roles import role_at, role_of
from antiphon.engine.forms.slots import forms_of
from tests.engine.forms.calls import tool


@pytest.mark.parametrize(
    ("before", "role"),
    [
        ("I'm flying from ", "start"),
        ("From Oslo to ", "end"),
        ("I need it until the ", "end"),
        ("I'll bring it back on the ", "end"),
        ("Move the check-in to ", "start"),
        ("Out of my ", "start"),
        ("Into Maya's ", "end"),
        ("I want to go on the ", None),
        ("I'm back in town. Book ", None),
    ],
)
def test_the_words_before_a_value_point_to_its_end(before, role):
    assert role_at(f"{before}X", len(before)) == role


@pytest.mark.parametrize(
    ("names", "roles"),
    [
        (["origin", "destination", "airline"], ["start", "end", None]),
        (["date", "return_date"], ["start", "end"]),
        (["destination", "passenger"], [None, None]),
        (["check_in_date", "end_time"], [None, None]),
    ],
)
def test_only_slots_of_one_kind_make_a_pair(names, roles):
    form = forms_of([tool("trip", "", **dict.fromkeys(names, ""))])["trip"]
    assert [role_of(form, slot) for slot in form.slots] == roles
