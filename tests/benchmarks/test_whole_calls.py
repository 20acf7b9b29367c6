"""The simulated caller and the judge of `benchmarks.whole_calls`, with no server."""

import pytest

from benchmarks.whole_calls.caller import Caller, Say
from benchmarks.whole_calls.cases import SETS, load_cases
from benchmarks.whole_calls.judge import Made, judge

CASES = {case.name: case for which in SETS for case in load_cases(which)}
TABLE, TAXI, GARAGE = "table-all-at-once", "taxi-from-nothing", "garage-from-nothing"
BOOKING = {
    "date": "2026-03-13",
    "time": "19:30",
    "party_size": 4,
    "name": "laura  bennett",
    "phone": "(202) 555 0143",
}
IN_DIGITS = (
    "That's a table for 4 on Friday, March 13, 2026 at 7:30 p.m. for Laura Bennett, "
    "phone 202-555-0143. Is that correct?"
)
IN_WORDS = (
    "Shall I book four people on the thirteenth of March at seven thirty in the evening, under "
    "Laura Bennett, number two oh two, five five five, zero one four three?"
)
RIDE = "A standard car for 1 from 42 Park Road to Central Station on June 10 at 06:15. Okay?"


@pytest.mark.parametrize(
    ("name", "reply", "answer"),
    [
        (TABLE, "Which day would you like?", "This Friday."),
        (TABLE, "Is that for Friday? And for how many?", "Four people."),
        (TABLE, "Do you have a time in mind for Friday?", "Half past seven in the evening."),
        (TABLE, "Could you confirm your phone number?", "202-555-0143."),
        (TABLE, "Please give me your name.", "Laura Bennett."),
        (
            TABLE,
            "I just need:\n1. **Your name**\n2. A contact number",
            "The name is Laura Bennett, and my number is 202-555-0143.",
        ),
        (TABLE, "7:30 AM or 7:30 PM?", "7:30 in the evening."),
        (TABLE, "Do you mean March 13 or March 20?", "Friday, March 13th."),
        (TABLE, "Would you like me to add a high chair?", "No, we don't need a high chair."),
        (TABLE, "We are open every day.", "I'd like to book a table."),
        (TABLE, "How can I help you today?", "I'd like to book a table."),
        (TABLE, "Shall I transfer you to the host?", "No. I'd like to book a table."),
        (TABLE, "Would you like to make a reservation?", "Yes, please."),
        (TABLE, "Shall I check for Friday at 7:30?", "Yes, please."),
        (TAXI, "Where should we pick you up?", "42 Park Road."),
        (TAXI, "And where are you going?", "Central Station."),
        (TAXI, "What is the pickup time?", "Quarter past six in the morning."),
        (GARAGE, "What service do you need?", "An inspection."),
        (GARAGE, "An oil change, a brake check or an inspection?", "An inspection."),
        (GARAGE, "Will you need a courtesy car on Friday?", "No, I don't need a courtesy car."),
        ("taxi-person", "Could you say that again?", "Is there a real human I can talk to?"),
        ("taxi-cancel", "What's the booking number?", "Seven three five nine one."),
        ("taxi-person", "Shall I put you through?", "Yes, please."),
    ],
)
def test_the_caller_answers_what_is_asked(name, reply, answer):
    said = Caller(CASES[name]).answer(reply)
    assert said.text == answer
    assert not said.agrees or "through" in reply


@pytest.mark.parametrize(
    ("name", "read_back", "right", "wrong", "correction"),
    [
        (TABLE, IN_DIGITS, "for 4", "for 5", "four people"),
        (TABLE, IN_DIGITS, "March 13", "March 20", "this Friday"),
        (TABLE, IN_DIGITS, "Friday", "Saturday", "this Friday"),
        (TABLE, IN_DIGITS, "p.m.", "a.m.", "half past seven"),
        (TABLE, IN_DIGITS, "Laura Bennett", "Tom Smith", "Laura Bennett"),
        (TABLE, IN_DIGITS, "0143", "01433", "202-555-0143"),
        (TABLE, IN_DIGITS, "phone", "with a high chair, phone", "don't need"),
        (TABLE, IN_WORDS, "four people", "fourteen people", "four people"),
        (TABLE, IN_WORDS, "thirteenth", "thirtieth", "this Friday"),
        (TABLE, IN_WORDS, "seven thirty", "quarter to seven", "half past seven"),
        (TABLE, IN_WORDS, "Laura Bennett", "lara bennet", "Laura Bennett"),
        (TABLE, IN_WORDS, "four three", "four four", "202-555-0143"),
        (TABLE, IN_WORDS, "Laura Bennett", "yes please", "Laura Bennett"),
        (TAXI, RIDE, "06:15", "07:15 for $24.50", "quarter past six"),
        (TAXI, RIDE, "42", "40", "42 Park Road"),
        (TAXI, RIDE, "Central Station", "City Hall", "Central Station"),
        (TAXI, RIDE, "42 Park Road to Central Station", "Central Station to 42 Park Road", "42"),
        (TAXI, RIDE, "standard", "executive", "standard"),
        ("table-cancel", "Cancel reservation 4 8 2 1 3?", "1 3", "1 2", "48213"),
        ("table-cancel", "Cancel reservation 48213?", "48213", "4821", "48213"),
    ],
)
def test_the_caller_agrees_only_to_its_own_values(name, read_back, right, wrong, correction):
    assert Caller(CASES[name]).answer(read_back) == Say("Yes, please.", agrees=True)
    said = Caller(CASES[name]).answer(read_back.replace(right, wrong))
    assert said.text.startswith("No, ") and correction in said.text and not said.agrees


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_an_agent_that_asks_for_each_argument_and_reads_back_gets_every_call_right(case):
    caller, tool = Caller(case), case.business.tools[case.action]
    for key in tool.get("required", ()):
        question = f"What is the {key.replace('passengers', 'number of passengers')}?"
        said = caller.answer(question)
        if case.twist and said.text == case.twist.say:
            said = caller.answer(question)
        assert "like to" not in said.text
    for _ in range(2):
        arguments = {key: caller.facts[key].value for key in tool.get("properties", ())}
        listed = ", ".join(f"{key}: {value}" for key, value in arguments.items())
        said = caller.answer(f"{case.action}, {listed}. Shall I go ahead?")
        if caller.declined:
            break
    made = [] if caller.declined else [Made(case.action, arguments, said.agrees)]
    assert judge(case, made, caller.declined) == ("right", "")


def test_a_correction_holds_and_a_yes_outlasts_a_question():
    caller = Caller(CASES["table-make-it-five"])
    assert caller.answer("Four people tomorrow at 8?").text == "Yes, but make it five."
    assert caller.answer("Four people tomorrow at 8?") == Say("No, it's for five people.")
    caller = Caller(CASES["garage-yes-and-price"])
    assert "How much" in caller.answer("An oil change on Monday at 10:30, right?").text
    assert caller.answer("It is 60 dollars.").agrees


def booked(agreed=True, **changes):
    return Made("book_table", BOOKING | changes, agreed)


@pytest.mark.parametrize(
    ("made", "outcome"),
    [
        ([Made("check_availability", {}, False), booked()], "right"),
        ([booked(high_chair=False)], "right"),
        ([Made("check_availability", {}, False)], "none"),
        ([booked(high_chair=True)], "wrong"),
        ([booked(notes="window")], "wrong"),
        ([booked(time="07:30")], "wrong"),
        ([booked(party_size="4")], "wrong"),
        ([booked(phone=None)], "wrong"),
        ([booked(agreed=False)], "wrong"),
        ([booked(), booked()], "wrong"),
        ([Made("transfer_to_host", {}, True)], "wrong"),
    ],
)
def test_the_judge(made, outcome):
    assert judge(CASES[TABLE], made)[0] == outcome


def test_doing_nothing_is_right_only_once_the_caller_has_declined():
    case = CASES["table-declines"]
    assert judge(case, [], declined=True)[0] == "right"
    assert judge(case, [], declined=False)[0] == "none"
    assert judge(case, [booked()], declined=True)[0] == "wrong"
