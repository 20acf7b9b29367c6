import json

import pytest

from antiphon.engine.llm.base import ChatRequest, ToolCall
from antiphon.engine.llm.embedded.numbers import with_numbers_as_said
from tests.llm.chats import dialogue


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("212-555-0187", "303-555-0187"),
        ("3035550181", "3035550187"),
        ("303 555 0100", "303 555 0100"),  # The instructions have it.
        ("987 654 3210", "303 555 0187"),  # It is made up.
        ("234567890", "3035550187"),
        ("+1 303 555 0187", "+1 303 555 0187"),
        ("5000000", "5000000"),  # An amount may have been said in words.
        ("2027-01-05", "2027-01-05"),  # A date may be worked out from another.
    ],
)
def test_a_miscopied_number_becomes_the_one_that_the_caller_said(written, sent):
    request = ChatRequest("We are on 303-555-0100.", dialogue("I'm on 303 555 0187 on 2027-01-04."))
    call = with_numbers_as_said(ToolCall("c", "f", json.dumps({"x": written, "n": 1})), request)
    assert json.loads(call.arguments) == {"x": sent, "n": 1}
