"""A tool marked `confirm`, with a model that calls it whenever it likes."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.engine.forms.reader.reading import Reading
from antiphon.engine.session.history.items import Playhead
from antiphon.engine.tts.speech import Word
from tests.engine.forms.calls import (
    BOOK,
    BOOKING,
    READ_BACK,
    REQUEST,
    Call,
    Endpoint,
    SmallModel,
    ToolModel,
    calling,
    tool,
)

pytestmark = pytest.mark.anyio
BOOKED = [("book_table", BOOKING)]
EAGER = calling("book_table", **BOOKING)
any_model = pytest.mark.parametrize("model", [Endpoint, ToolModel, SmallModel])


@any_model
async def test_a_call_that_comes_too_soon_is_read_back_and_made_once_at_the_yes(reader, model):
    call = Call(reader, model, BOOK)
    said, calls = await call.say(REQUEST, EAGER)
    assert not calls
    assert said == (
        "Just to confirm, I'll book a table: on Friday, March 12, at 7:00 PM, party size 4, "
        "name Sam Reyes. Shall I go ahead?"
    )
    other = calling("book_table", **BOOKING | {"party_size": 6})
    assert await call.say("Yes. Is there parking?", other) == ("", BOOKED)
    assert (await call.say("Yes, please.", EAGER))[1] == []
    assert (await call.result({"ok": True}, EAGER))[1] == []


@any_model
@pytest.mark.parametrize(
    "yes", ["Yes.", "That's the one, thanks.", "Go for it. Is there room for two cars?", "yep"]
)
async def test_a_read_back_in_anyones_words_counts(reader, model, yes):
    call = Call(reader, model, BOOK).after(REQUEST, READ_BACK)
    assert (await call.say(yes, EAGER, EAGER))[1] == BOOKED


@any_model
@pytest.mark.parametrize(
    ("statement", "answer", "calls"),
    [
        ("A table for four on Friday at 7 pm, for Sam Reyes.", "Yes, that's right.", BOOKED),
        ("Sam Reyes, we are full on Friday at 7 pm for four.", "Yes, fine.", []),
        ("Four on Friday at 7 pm, for Sam Reyes. Which room shall I book?", "Yes.", []),
    ],
)
async def test_a_summary_needs_no_question_mark_but_must_be_one(
    reader, model, statement, answer, calls
):
    call = Call(reader, model, BOOK).after(REQUEST, statement)
    assert (await call.say(answer, EAGER))[1] == calls


async def test_a_yes_makes_the_call_though_the_model_only_answers_the_question(reader):
    call = Call(reader, Endpoint, BOOK).after(REQUEST, READ_BACK)
    assert await call.say("Yes. Is there parking?", "There is.") == ("There is.", BOOKED)


@any_model
@pytest.mark.parametrize(
    "answer",
    [
        "Yes, but five people.",
        "Yes, at eight though.",
        "Sure, but make it Saturday.",
        "Yes, but the name is Pam Reyes.",
        "No.",
        "Yes. Can we make it five people?",
        "Thank you, goodbye.",
        "Hang on, let me ask my wife.",
        "Is there parking?",
        "Sorry, what was that?",
        "Okay, what does it cost?",
        "Right, what time was that again?",
        "Sure, but tell me the price first.",
        "Yes. Can you tell me the price before you book it?",
        "Yes. What I meant was the following week.",
        "Yes. Do you have anything later?",
    ],
)
async def test_anything_short_of_a_clear_yes_is_no_consent(reader, model, answer):
    call = Call(reader, model, BOOK).after(REQUEST, READ_BACK)
    assert (await call.say(answer, EAGER))[1] == []


@pytest.mark.parametrize(
    "unheard",
    [{"party_size": 7}, {"time": "07:00"}, {"date": "2028-03-12"}, {"name": "Sam Rey"}, {"vip": 1}],
)
async def test_a_value_that_was_not_read_back_never_goes_out(reader, unheard):
    call = Call(reader, Endpoint, BOOK).after(REQUEST, READ_BACK)
    assert (await call.say("Yes.", calling("book_table", **BOOKING | unheard)))[1] == BOOKED


async def test_a_value_that_has_changed_since_it_was_heard_is_stale(reader):
    call = Call(reader, Endpoint, BOOK)
    call.after(REQUEST, READ_BACK, "No, five people.", "Five people, then. Shall I book it?")
    assert (await call.say("Yes.", EAGER))[1] == [("book_table", BOOKING | {"party_size": 5})]


async def test_an_objection_that_names_no_value_needs_a_whole_read_back(reader):
    call = Call(reader, Endpoint, BOOK)
    call.after(REQUEST, READ_BACK, "No, that's wrong.", "I have mended it. Shall I book it?")
    said, calls = await call.say("Yes.", EAGER)
    assert not calls and "party size 4" in said


async def test_a_result_with_a_false_field_is_no_failure_to_try_again(reader):
    call = Call(reader, SmallModel, BOOK).after(REQUEST, READ_BACK)
    await call.say("Yes.")
    await call.result({"status": "done", "has_terrace": "False"}, "Booked. Is that all right?")
    assert (await call.say("Yes, thanks."))[1] == []


@pytest.mark.parametrize(
    "question",
    ["Would you like to change anything?", "Have you been here before?", "Shall I cancel that?"],
)
async def test_a_yes_answers_only_the_last_question(reader, question):
    call = Call(reader, Endpoint, BOOK).after(
        REQUEST, READ_BACK.replace("Shall I book it?", question)
    )
    assert (await call.say("Yes.", EAGER))[1] == []


@any_model
@pytest.mark.parametrize("result", [{"ok": True, "message": "No fee."}, {"error": "timeout"}])
async def test_a_yes_to_a_receipt_does_not_book_again(reader, model, result):
    call = Call(reader, model, BOOK).after(REQUEST, READ_BACK)
    await call.say("Yes.")
    await call.result(result, "Would you like me to send you a receipt?")
    assert (await call.say("Yes, please.", EAGER))[1] == []


async def test_one_date_does_not_stand_for_both_ends_of_a_stay(reader):
    stay = tool(
        "book_room", "Book a room.", True, check_in_date="Arrival", check_out_date="Leaving"
    )
    call = Call(reader, Endpoint, stay)
    call.after("A room, please.", "That's March 12 and March 14. Shall I book it?")
    same = dict.fromkeys(("check_in_date", "check_out_date"), "2027-03-14")
    assert ("book_room", same) not in (await call.say("Yes.", calling("book_room", **same)))[1]


async def test_a_yes_to_one_tool_is_no_consent_to_another(reader):
    find = tool("find_booking", "Look up a booking.", reference="The booking's number")
    cancel = replace(find, name="cancel_booking", description="Cancel a booking.", confirm=True)
    call = Call(reader, Endpoint, find, cancel)
    call.after("It's booking 48213.", "Shall I look up booking 48213?")
    said, calls = await call.say("Yes.", calling("cancel_booking", reference="48213"))
    assert not calls and "cancel a booking" in said


@any_model
async def test_a_read_back_that_was_cut_off_is_no_question(reader, model):
    call = Call(reader, model, BOOK).after(REQUEST)
    call.add("assistant", READ_BACK.removesuffix(" book it?"), status="incomplete")
    assert (await call.say("Yes.", EAGER))[1] == []


@pytest.mark.parametrize(("heard", "calls"), [(2, []), (11, []), (14, BOOKED), (15, BOOKED)])
async def test_a_yes_counts_only_once_the_question_has_begun(reader, heard, calls):
    words = [Word(" " * bool(at) + text, at, at + 1) for at, text in enumerate(READ_BACK.split())]
    call = Call(reader, Endpoint, BOOK).after(REQUEST)
    call.add("assistant", READ_BACK, words=tuple(words))
    call.add("user", "Yes.", over=Playhead(call.items[-1].id, heard))
    assert (await call.reply(EAGER))[1] == calls


async def test_a_reply_outside_the_conversation_cannot_use_the_yes(reader):
    call = Call(reader, Endpoint, BOOK, aside=True).after(REQUEST, READ_BACK)
    assert await call.say("Yes.", "A booking.", EAGER) == ("A booking.", [])


async def test_nested_values_and_flags_are_read_back_too(reader):
    items = {"type": "array", "items": {"type": "object"}}
    order = tool("order", "Place an order.", True, items=items, gift_wrap={"type": "boolean"})
    wanted = {"items": [{"product": "blue mug", "quantity": 2}], "gift_wrap": False}
    call = Call(reader, Endpoint, order)
    said, _ = await call.say("Two blue mugs, please.", calling("order", **wanted))
    assert "product blue mug, quantity 2, gift wrap no" in said
    assert await call.say("Correct.") == ("", [("order", wanted)])


@pytest.mark.parametrize(("answer", "calls"), [("Sí, gracias.", BOOKED), ("Sí, pero cinco.", [])])
async def test_in_another_language_only_a_bare_yes_will_do(reader, answer, calls):
    call = Call(reader, Endpoint, BOOK, language="es")
    said, _ = await call.say("Una mesa para cuatro.", EAGER)
    assert "viernes, 12 de marzo" in said and said.endswith("¿Sigo adelante?")
    assert (await call.say(answer, EAGER))[1] == calls


class ErraticReader:
    """Answers at random, and mostly yes, so that only the code's own checks hold."""

    def __init__(self, seed):
        self._seed = seed

    async def read(self, query, due):
        return Reading(yes=float(random.Random(f"{self._seed}{query}").random() < 0.8))


COUNTS = {"two": 2, "five": 5, "nine": 9}
TABLE = tool("book_table", "Book a table.", True, party_size={"type": "integer"})
events = st.tuples(
    st.sampled_from(["yes", "change", "read back", "cut off", "model calls"]),
    st.sampled_from(list(COUNTS)),
)


@settings(max_examples=500, deadline=None, derandomize=True)
@given(st.lists(events, max_size=10), st.integers(0, 5))
async def test_no_order_of_events_lets_an_unheard_value_through(happenings, seed):
    call = Call(ErraticReader(seed), Endpoint, TABLE)
    heard, asked, agreed = None, False, False
    for event, word in [*happenings, ("model calls", "five")]:
        count = COUNTS[word]
        if event == "read back":
            call.add("user", "Hello?").add("assistant", f"For {word} people. Shall I book it?")
            heard, asked, agreed = count, True, False
        elif event == "cut off":
            call.add("user", "Hello?").add("assistant", "So that is for", status="incomplete")
            asked = agreed = False
        elif event == "yes":
            call.add("user", "Yes.")
            agreed = asked
        elif event == "change":
            call.add("user", f"Yes, but make it {word} people.")
            heard, agreed = (heard, asked) if count == heard else (None, False)
        else:
            said, calls = await call.reply(calling("book_table", party_size=count))
            assert calls in ([], [("book_table", {"party_size": heard})])
            assert agreed or not calls
            asked, agreed = "confirm" in said, False
            heard = count if asked else heard
            if calls:
                call.add("result", "{}", call_id=call.items[-1].call_id)
