"""Which tool an embedded model calls, and what it may say."""

from dataclasses import replace

import pytest

from antiphon.engine.forms import wording
from antiphon.engine.forms.outcomes import Outcome
from antiphon.engine.forms.phrasing import mentions_a_person
from tests.engine.forms.calls import (
    BOOK,
    BOOKING,
    READ_BACK,
    REQUEST,
    TODAY,
    Call,
    SmallModel,
    ToolModel,
    calling,
    tool,
)

pytestmark = pytest.mark.anyio
embedded = pytest.mark.parametrize("model", [SmallModel, ToolModel])

PERSON = tool("transfer_call", "Transfer the caller to a member of staff.")
WEATHER = tool("get_weather", "Get the weather in a city.", city="The city")
PIZZA = tool("add_item", "Add an item to the order.", item="The item to add")
HOME = (
    WEATHER,
    PERSON,
    tool("set_timer", "Start a countdown timer.", minutes={"type": "integer"}),
    tool("set_alarm", "Set an alarm.", time="The time, as HH:MM"),
    tool("lights_on", "Turn on the lights in a room.", room="The room"),
    tool("lock_door", "Lock the front door."),
    tool("play_music", "Play music by an artist.", artist="The artist"),
    tool("set_thermostat", "Set the heating's temperature.", degrees={"type": "integer"}),
    tool("get_news", "Read the latest headlines."),
    tool("add_to_list", "Add an item to the shopping list.", item="The item"),
    tool("get_calendar", "List the events on a day.", date="The day, as YYYY-MM-DD"),
    tool("start_vacuum", "Start the robot vacuum cleaner."),
)


@pytest.mark.parametrize(
    ("words", "calls"),
    [
        ("Will I need an umbrella in Lisbon?", [("get_weather", {"city": "Lisbon"})]),
        ("Wake me at 6:30 am.", [("set_alarm", {"time": "06:30"})]),
        ("What's on my calendar tomorrow?", [("get_calendar", {"date": "2027-03-10"})]),
        ("Who wrote Middlemarch?", []),
        (
            "Lock the door and set a timer for ten minutes.",
            [("lock_door", {}), ("set_timer", {"minutes": 10})],
        ),
        (
            "What's the weather in Paris and in Rome?",
            [("get_weather", {"city": "Paris"}), ("get_weather", {"city": "Rome"})],
        ),
    ],
)
async def test_the_right_tools_are_picked_among_a_dozen(reader, words, calls):
    assert (await Call(reader, SmallModel, *HOME).say(words))[1] == calls


@pytest.mark.parametrize(
    "words",
    ["Can I talk to somebody real?", "Get me whoever is in charge.", "I'm done with this robot."],
)
async def test_a_request_for_a_person_is_met_even_in_mid_booking(reader, words):
    call = Call(reader, SmallModel, BOOK, PERSON)
    await call.say("I'd like to book a table.")
    assert await call.say(words) == ("", [("transfer_call", {})])


@embedded
@pytest.mark.parametrize(
    "claim",
    [
        "I've booked your table.",
        "Your table for four on Friday at seven is reserved.",
        "You're all set for Friday!",
        "I am transferring you now.",
    ],
)
async def test_nothing_is_claimed_before_a_result_says_so(reader, model, claim):
    call = Call(reader, model, BOOK).after("I'd like to book a table.", "For when?")
    said, _ = await call.say("Do you have parking?", f"We have a car park. {claim}")
    assert said.startswith("We have a car park.") and claim.split()[-1] not in said


@embedded
@pytest.mark.parametrize(
    ("result", "said"),
    [
        ({"status": "ok"}, "Your table is booked."),
        ({"error": "no tables"}, wording.OUTCOMES[Outcome.FAILED]),
        ("Sorry, we are full that evening.", wording.OUTCOMES[Outcome.FAILED]),
    ],
)
async def test_the_result_decides_whether_it_may_be_claimed(reader, model, result, said):
    call = Call(reader, model, BOOK).after(REQUEST, READ_BACK)
    await call.say("Yes.", calling("book_table", **BOOKING))
    assert await call.result(result, "Your table is booked.") == (said, [])


@embedded
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("I've sent you an e-mail.", wording.CANNOT),
        ("The novel is set in Rome, where it was written.", None),
        ("Receipts are sent by post. Shall I explain?", None),
    ],
)
async def test_without_tools_only_claims_are_kept_back(reader, model, text, said):
    assert await Call(reader, model).say("Hello.", text) == (said or text, [])


@embedded
@pytest.mark.parametrize("words", ["Okay.", "Yes, please.", "Add a large cheese pizza."])
async def test_a_pending_call_is_neither_claimed_nor_repeated(reader, model, words):
    call = Call(reader, model, PIZZA)
    made = calling("add_item", item="large cheese pizza")
    assert (await call.say("Add a large cheese pizza to my order.", made))[1]
    said, calls = await call.say(words, "I've added a large cheese pizza to your order.", made)
    assert (said, calls) == (wording.STILL_WAITING, [])


@embedded
@pytest.mark.parametrize(
    ("number", "said"),
    [("415-555-0176", "415-555-0176"), ("07700 900418", "0 7 7 0 0 9 0 0 4 1 8")],
)
async def test_a_number_is_read_back_when_asked(reader, model, number, said):
    words = f"My number is {number}. Can you read that back to me?"
    assert await Call(reader, model).say(words) == (f"I have {said}.", [])


async def test_a_field_of_a_result_is_given_word_for_word(reader):
    call = Call(reader, SmallModel, BOOK).after(REQUEST, READ_BACK)
    await call.say("Yes.")
    await call.result({"reference": "TK482", "address": "9 Dock Road"}, "It is booked.")
    assert await call.say("Where are you, exactly?") == ("The address is 9 Dock Road.", [])


@pytest.mark.parametrize(
    ("rule", "waits"),
    [
        ("Always check with the caller before you book.", True),
        ("Never book without asking first.", True),
        ("Be kind.", False),
    ],
)
async def test_an_unmarked_tool_waits_if_the_instructions_say_so(reader, rule, waits):
    call = Call(reader, SmallModel, replace(BOOK, confirm=False), instructions=f"{TODAY} {rule}")
    _, calls = await call.say(REQUEST)
    assert bool(calls) != waits
    assert (calls or (await call.say("Yes."))[1]) == [("book_table", BOOKING)]


async def test_a_no_leads_to_the_wrong_value_or_ends_the_request(reader):
    call = Call(reader, SmallModel, BOOK)
    await call.say(REQUEST)
    assert await call.say("No.") == (wording.WHAT_TO_CHANGE, [])
    assert await call.say("The name.") == ("What is your name?", [])
    assert "name Pam Reyes" in (await call.say("Pam Reyes."))[0]
    assert await call.say("Actually, forget the whole thing.") == (wording.DROPPED, [])
    assert await call.say("Yes, that's all.") == (wording.GOODBYE, [])


async def test_a_clients_note_is_as_good_as_a_result(reader):
    call = Call(reader, SmallModel).after("Hello.", "Hello!")
    call.add("system", "The refund has been sent.")
    assert await call.reply("Your refund has been sent.") == ("Your refund has been sent.", [])


@pytest.mark.parametrize(
    "claim", ["I have refunded your money.", "I've booked it, is there anything else?"]
)
async def test_a_look_up_bears_out_no_deed(reader, claim):
    call = Call(reader, ToolModel, WEATHER)
    await call.say("What's the weather in Oslo?", calling("get_weather", city="Oslo"))
    assert (await call.result({"sky": "clear"}, claim))[0] == "That hasn't been done yet."


@pytest.mark.parametrize(
    "answer",
    [
        "Three people.",
        "One person.",
        "Two. It's for my boss.",
        "A colleague is joining, so we'll be three.",
    ],
)
async def test_a_number_of_people_is_no_request_for_a_person(reader, answer):
    call = Call(reader, SmallModel, BOOK, PERSON)
    await call.say("I'd like to book a table on Friday at 7 pm.")
    assert await call.say(answer) == ("What is your name?", [])


async def test_a_new_reference_is_said_digit_by_digit(reader):
    call = Call(reader, SmallModel, BOOK)
    await call.say(REQUEST)
    await call.say("Yes.")
    said, _ = await call.result({"status": "booked", "reference": "60417"})
    assert said == "That's done. The reference is 6 0 4 1 7."


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Am I talking to a bot?", True),
        ("Can I be transferred to the receptionist?", True),
        ("Both, and a bottle of water.", False),
        ("Turn the speakers up throughout the house.", False),
    ],
)
def test_only_whole_words_are_about_a_person(words, expected):
    assert mentions_a_person(words) is expected


@pytest.mark.parametrize(
    ("words", "hangs_up"),
    [
        ("Never mind, forget it.", False),
        ("Oh, leave it.", False),
        ("Forget about it, thanks.", False),
        ("That's all, thank you.", True),
        ("Okay, bye now.", True),
    ],
)
async def test_only_words_of_parting_hang_up(reader, words, hangs_up):
    call = Call(
        reader, SmallModel, BOOK, tool("end_call", "Hang up, when the caller says goodbye.")
    )
    if hangs_up:
        call.after("When do you open?", "At noon. Is there anything else?")
    else:
        await call.say("I'd like to book a table.")
    said, calls = await call.say(words)
    assert calls == [("end_call", {})] * hangs_up and "goodbye" not in said
