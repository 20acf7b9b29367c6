import pytest

from antiphon.engine.knowledge.passages import passages_of
from antiphon.engine.llm.base import Excerpt

PAIRS = [Excerpt("Is there parking?", "Yes, in the yard."), Excerpt("Any dogs?", "No.")]


@pytest.mark.parametrize(
    "document",
    [
        "# FAQ\n## Is there parking?\nYes, in the\n[yard](https://a.example).\n## Any dogs?\nNo.",
        "**Is there parking?**\nYes, in the *yard*.\n\n**Any dogs?**\n\nNo.<!-- Ask the boss. -->",
        "Q: Is there parking?\nA: Yes, in the yard.\nQ: Any dogs?\nA: No.",
        "    Is there parking?\n    Yes, in the yard\n\n    Any dogs?\n    No",
    ],
)
def test_questions_and_answers_are_found_however_they_are_laid_out(document):
    assert passages_of(document) == PAIRS


def test_each_row_of_a_table_names_its_columns():
    (passage,) = passages_of("# Rooms\n| Room | Price |\n|--|--|\n| Twin | $90 |\n| Suite | $200 |")
    assert passage == Excerpt("Rooms", "Room: Twin, Price: $90. Room: Suite, Price: $200.")


@pytest.mark.parametrize("text", ["The pool is warm. " * 100, "pool " * 1000 + "end."])
def test_a_long_section_is_cut_short_and_loses_nothing(text):
    passages = passages_of(f"# Pool\n{text}")
    assert all(each.title == "Pool" and len(each.text.split()) <= 120 for each in passages)
    assert " ".join(each.text for each in passages) == text.strip()
