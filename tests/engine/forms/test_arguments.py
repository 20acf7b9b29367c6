"""Where a call's values come from, with an embedded model."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import jsonschema
import pytest

from tests.engine.forms.calls import (
    BOOK,
    BOOKING,
    REQUEST,
    Call,
    SmallModel,
    ToolModel,
    calling,
    tool,
)

pytestmark = pytest.mark.anyio
embedded = pytest.mark.parametrize("model", [SmallModel, ToolModel])

VISIT = tool("book_visit", "Book a visit.", date="The day, as YYYY-MM-DD")
TIMER = tool("set_timer", "Start a timer.", minutes={"type": "integer"})
CALL_BACK = tool("call_back", "Ask us to ring the caller back.", phone="The caller's phone number")
ORDER = tool("order_status", "Look up an order.", order_number="The order's number")


@embedded
@pytest.mark.parametrize(
    ("wanted", "words", "guess", "right"),
    [
        (VISIT, "Book me a visit for tomorrow.", "2027-03-09", "2027-03-10"),
        (VISIT, "Book a visit this Friday.", "2023-04-01", "2027-03-12"),
        (VISIT, "I'd like to book a visit on the 2nd of next month.", "soon", "2027-04-02"),
        (TIMER, "Set a timer for two hours.", 2, 120),
        (TIMER, "Start a timer for an hour and a half.", 300, 90),
        (CALL_BACK, "Please ring me back on 07700 900418.", "1234567890", "07700900418"),
        (ORDER, "Where is my order four four seven one nine two eight?", "447", "4471928"),
    ],
)
async def test_code_works_out_dates_lengths_and_numbers(reader, model, wanted, words, guess, right):
    (name,) = wanted.parameters["properties"]
    _, calls = await Call(reader, model, wanted).say(words, calling(wanted.name, **{name: guess}))
    assert calls == [(wanted.name, {name: right})]


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
async def test_without_a_stated_date_today_is_the_servers(reader, zone):
    call = Call(reader, SmallModel, VISIT, instructions="", zone=ZoneInfo(zone))
    before = datetime.now(ZoneInfo(zone))
    _, [(_, arguments)] = await call.say("Book me a visit for tomorrow.")
    days = {before, datetime.now(ZoneInfo(zone))}
    assert arguments["date"] in {f"{each + timedelta(days=1):%Y-%m-%d}" for each in days}


@embedded
async def test_a_value_that_nobody_gave_is_asked_for(reader, model):
    call = Call(reader, model, BOOK)
    invented = calling("book_table", **BOOKING | {"name": "John Doe"})
    asked = await call.say("Can I book a table for four on Friday at 7 pm?", invented)
    assert asked == ("What is your name?", [])
    said, _ = await call.say("Sam Reyes.", invented)
    assert "name Sam Reyes" in said


@embedded
async def test_the_businesss_own_number_is_not_the_callers(reader, model):
    call = Call(reader, model, CALL_BACK, instructions="Our phone number is 212 555 0100.")
    guess = calling("call_back", phone="212 555 0100")
    assert await call.say("Can you ring me back?", guess) == ("What is your phone number?", [])


@embedded
async def test_later_words_correct_earlier_ones(reader, model):
    call = Call(reader, model, CALL_BACK)
    call.after("My number is 303 555 0187.", "Thank you.", "No, the last digit is 8.", "I see.")
    _, calls = await call.say("Please call me back.", calling("call_back", phone="3035550187"))
    assert calls == [("call_back", {"phone": "3035550188"})]


async def test_what_is_ambiguous_gets_a_question(reader):
    call = Call(reader, SmallModel, BOOK)
    said, _ = await call.say(REQUEST.replace("7 pm", "eight"))
    assert said == "Is that 8:00 AM, or 8:00 PM?"
    assert "at 8:00 PM" in (await call.say("In the evening."))[0]


async def test_a_value_that_is_ruled_out_is_not_taken(reader):
    said, _ = await Call(reader, SmallModel, BOOK).say(
        "I'd like to book a table, any day but Friday."
    )
    assert said == "What date would you like?"


@pytest.mark.parametrize(
    ("unit", "words", "amount"),
    [("cents", "fifty dollars", 5000), ("cents", "50 cents", 50), ("dollars", "50 cents", 0.5)],
)
async def test_money_is_in_the_schemas_unit(reader, unit, words, amount):
    pay = tool("top_up", "Top up the card.", amount={"type": "number", "description": f"In {unit}"})
    _, calls = await Call(reader, SmallModel, pay).say(f"Top up my card with {words}.")
    assert calls == [("top_up", {"amount": amount})]


async def test_an_option_that_nobody_picked_is_asked_for(reader):
    kinds = {"type": "string", "enum": ["oil_change", "tire_change", "brake_check"]}
    visit = tool("schedule_service", "Schedule an appointment in the workshop.", service=kinds)
    call = Call(reader, SmallModel, visit).after("It's about my car.", "What's the job number?")
    said, calls = await call.say("I'd like to make an appointment for my car.")
    assert not calls and said.endswith("Oil change, tire change or brake check?")


async def test_a_message_is_taken_whole(reader):
    call = Call(reader, SmallModel, tool("leave_message", "Take a message.", message="The message"))
    await call.say("I'd like to leave a message.")
    assert (await call.say("Hang on, let me think."))[1] == []
    words = "The boiler is leaking again, and I am away until Thursday."
    assert (await call.say(words))[1] == [("leave_message", {"message": words})]


async def test_another_tools_word_for_a_time_is_not_carried_over(reader):
    call = Call(reader, SmallModel, BOOK, tool("find_slots", "Find free slots.", time="When"))
    call.add("call", '{"time": "morning"}', call_id="a", name="find_slots")
    call.add("result", "[]", call_id="a")
    said, _ = await call.say(REQUEST.replace("7 pm", "nine"))
    assert said == "Is that 9:00 AM, or 9:00 PM?"


async def test_a_summary_of_what_nobody_said_is_asked_for(reader):
    report = tool("open_ticket", "Open a repair ticket.", description="What is wrong")
    invented = calling("open_ticket", description="Gas leak at 12 Mill Lane")
    assert (await Call(reader, ToolModel, report).say("Hello.", invented))[1] == []


async def test_opening_hours_settle_a_time(reader):
    call = Call(reader, SmallModel, BOOK, instructions="We are open from 5 pm to 11 pm.")
    assert "at 8:00 PM" in (await call.say(REQUEST.replace("7 pm", "eight")))[0]


async def test_a_value_that_the_schema_rules_out_is_refused_aloud(reader):
    said, calls = await Call(reader, SmallModel, BOOK).say(REQUEST.replace("four", "20 people"))
    assert not calls and "12" in said and said.endswith("How many people?")


@embedded
async def test_a_schemas_references_formats_and_nulls_are_followed(reader, model):
    remind = tool(
        "add_reminder",
        "Create a reminder.",
        when={"type": "string", "format": "date-time"},
        urgency={"$ref": "#/$defs/level"},
        contact={"type": ["string", "null"], "description": "Name of a person to notify"},
    )
    remind.parameters["$defs"] = {"level": {"enum": ["low", "high"], "default": "low"}}
    call = Call(reader, model, remind, zone=ZoneInfo("Europe/Paris"))
    guess = calling("add_reminder", when="2027-03-10T09:30:00Z", urgency="low", contact="Ann")
    _, [(_, arguments)] = await call.say("Create a reminder for tomorrow at 9:30 am.", guess)
    assert arguments == {"when": "2027-03-10T09:30:00+01:00", "urgency": "low", "contact": None}
    jsonschema.validate(arguments, remind.parameters)


async def test_an_id_comes_from_the_result_that_was_talked_about(reader):
    find = tool("find_classes", "Search for classes.", city="The city")
    join = tool("join_class", "Sign up for a class.", class_id="The id of the class")
    call = Call(reader, SmallModel, find, join)
    assert (await call.say("Can you search for classes in Leeds?"))[1] == [
        ("find_classes", {"city": "Leeds"})
    ]
    classes = [{"class_id": "c1", "title": "Pottery"}, {"class_id": "c2", "title": "Life Drawing"}]
    await call.result(classes, "There is Life Drawing.")
    assert (await call.say("Great, sign me up for it."))[1] == [("join_class", {"class_id": "c2"})]


async def test_a_list_is_written_by_the_model_and_traced_like_the_rest(reader):
    items = {"type": "array", "items": {"type": "string"}}
    add = tool("add_to_list", "Add things to the shopping list.", items=items)
    words = "Add eggs and rye bread to my shopping list."
    _, calls = await Call(reader, SmallModel, add).say(
        words, calling("add_to_list", items=["eggs", "rye bread"])
    )
    assert calls == [("add_to_list", {"items": ["eggs", "rye bread"]})]
    _, calls = await Call(reader, SmallModel, add).say(words, calling("add_to_list", items=["jam"]))
    assert not calls
