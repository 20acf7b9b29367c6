import pytest

from antiphon.engine.errors import InvalidInput
from antiphon.engine.forms.schemas import fits, inlined
from antiphon.engine.forms.slots import Shape, forms_of, shape_of
from antiphon.engine.llm.base import Tool


def chained(count, link):
    steps = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}) for n in range(count)}
    return {"$defs": steps, "properties": {"x": {"$ref": "#/$defs/d0"}}}


@pytest.mark.parametrize(
    "schema",
    [
        chained(100, lambda inner: {"items": inner}),
        chained(9, lambda inner: {"anyOf": [inner] * 9}),
        chained(100, lambda inner: inner),
    ],
)
def test_a_schema_is_measured_through_its_references(schema):
    with pytest.raises(InvalidInput, match="through their references"):
        inlined([schema])


def test_the_limit_is_for_all_tools_together_and_covers_patterns():
    wide = chained(3, lambda inner: {"anyOf": [inner] * 9})
    assert inlined([wide])
    with pytest.raises(InvalidInput, match="in all"):
        inlined([wide] * 128)
    with pytest.raises(InvalidInput, match="pattern"):
        inlined([{"pattern": "(?i)" + r"[\s\S]" * 500}])


@pytest.mark.parametrize("reference", ["#", "#/$defs/node", "#/nothing", "other.json#/a"])
def test_a_reference_that_leads_nowhere_new_stands_for_anything(reference):
    node = {"properties": {"next": {"$ref": reference}}}
    (schema,) = inlined([{"$defs": {"node": node}, "$ref": "#/$defs/node"}])
    assert schema == {"properties": {"next": {}}}


def test_an_argument_may_be_named_like_a_keyword():
    schema = {"properties": {"definitions": {"type": "string"}}}
    assert inlined([schema]) == [schema]


def test_a_pattern_that_would_never_end_fits_nothing():
    assert not fits("a" * 60 + "!", {"pattern": "^(a|aa)+$"})
    assert fits("aaa", {"pattern": "^(a|aa)+$"})


@pytest.mark.parametrize(
    "odd", [True, None, [], {"type": 3}, {"enum": "ab"}, {"anyOf": []}, {"description": 7}]
)
def test_a_malformed_argument_is_still_a_slot(odd):
    form = forms_of([Tool("t", "", {"properties": {"x": odd}, "required": 5})])["t"]
    assert [slot.name for slot in form.slots] == ["x"]


@pytest.mark.parametrize(
    ("name", "description", "shape"),
    [
        ("checkIn", "As YYYY-MM-DD", Shape.DATE),
        ("day", "The day of the week", Shape.WEEKDAY),
        ("pickup_time", "", Shape.TIME),
        ("time_zone", "", Shape.TEXT),
        ("city", "The city to visit on that day", Shape.TEXT),
        ("length", "Length of the stay in nights", Shape.DURATION),
        ("number_of_seats", "", Shape.NUMBER),
        ("order_number", "", Shape.CODE),
        ("contact", "The caller's phone number", Shape.PHONE),
        ("email_address", "", Shape.EMAIL),
        ("reason", "", Shape.PROSE),
    ],
)
def test_a_strings_wording_tells_what_it_holds(name, description, shape):
    assert shape_of(name, {"type": "string", "description": description}) is shape
