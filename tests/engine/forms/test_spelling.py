"""A name that the caller spells."""

import pytest

from antiphon.engine.forms.spelling import respelled
from tests.engine.forms.calls import BOOK, Call, SmallModel, tool

pytestmark = pytest.mark.anyio
TABLE = "I'd like to book a table for four on Friday at 7 pm."


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        (["S, I, O, B, H, A, N"], "Siobhan"),
        (["It's Shivon, S-I-O-B-H-A-N."], "Siobhan"),
        (["Shivon Kelly, that's SIOBHAN."], "Siobhan Kelly"),
        (["Neeve, spelled NIAMH."], "Niamh"),
        (["My name is Sam REYES."], "Sam Reyes"),
        (["Shivon Kelly.", "No, it's spelled SIOBHAN."], "Siobhan Kelly"),
        (["Anna Maier.", "That's M E Y E R."], "Anna Meyer"),
        (["Neeve Kelly.", "No, it's N I A M H."], "Niamh Kelly"),
        (["Anna McCall, MCCALL."], "Anna McCall"),
    ],
)
async def test_the_spelling_is_what_is_booked(reader, lines, name):
    call = Call(reader, SmallModel, BOOK)
    for line in [TABLE, *lines]:
        await call.say(line)
    calls = (await call.say("Yes, please book it."))[1] or (await call.say("Yes."))[1]
    assert [arguments["name"] for _, arguments in calls] == [name]


async def test_a_spelled_last_name_leaves_the_first_alone(reader):
    join = tool("join", "Join the club.", True, first_name="First name", last_name="Last name")
    call = Call(reader, SmallModel, join)
    for line in ["I'd like to join the club.", "Anna.", "Maier, M E Y E R."]:
        await call.say(line)
    assert (await call.say("Yes."))[1] == [("join", {"first_name": "Anna", "last_name": "Meyer"})]


@pytest.mark.parametrize("said", ["Do you take AMEX?", "I work at IBM.", "YES THAT IS RIGHT"])
def test_other_capitals_spell_no_name(said):
    assert respelled(said, None, "Sam Reyes") is None
