"""What a client is told of the open form."""

import pytest

from tests.engine.forms.calls import (
    BOOK,
    BOOKING,
    REQUEST,
    TODAY,
    Call,
    Endpoint,
    SmallModel,
    ToolModel,
    calling,
)

pytestmark = pytest.mark.anyio

SAID = {"date": "Friday, March 12", "time": "7:00 PM", "party size": "4", "name": "Sam Reyes"}


def shown(call):
    return call.form.status, {field.label: field.value for field in call.form.fields}


async def test_a_form_fills_in_is_read_back_and_closes_after_its_call(reader):
    call = Call(reader, SmallModel, BOOK)
    await call.say("I'd like to book a table for four.")
    assert shown(call) == ("filling", dict.fromkeys(SAID) | {"party size": "4"})
    await call.say("On Friday at 7 pm. My name is Sam Reyes.")
    assert shown(call) == ("confirming", SAID) and call.form.tool == "book_table"
    await call.say("Yes.")
    assert shown(call) == ("ready", SAID)
    await call.result("The table is booked.")
    assert shown(call) == ("closed", {})


async def test_a_form_that_the_caller_drops_is_closed(reader):
    call = Call(reader, SmallModel, BOOK)
    await call.say("I'd like to book a table for four.")
    await call.say("Never mind, forget it.")
    assert shown(call) == ("closed", {})


async def test_a_value_that_nobody_has_said_aloud_is_not_shown_before_the_read_back(reader):
    call = Call(reader, SmallModel, BOOK, instructions=f"{TODAY} The caller's name is Sam Reyes.")
    await call.say("I'd like to book a table for four.")
    assert shown(call)[1]["name"] is None
    await call.say("On Friday at 7 pm.")
    assert shown(call) == ("confirming", SAID)


@pytest.mark.parametrize("model", [Endpoint, ToolModel])
async def test_a_model_that_writes_its_own_call_shows_it_at_the_read_back(reader, model):
    call = Call(reader, model, BOOK)
    await call.say(REQUEST, calling("book_table", **BOOKING))
    assert shown(call) == ("confirming", SAID)
