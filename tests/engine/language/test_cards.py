import pytest

from antiphon.engine.language.cards import mask_cards
from antiphon.engine.language.values.digits import spoken_digits


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("It is 4111 1111 1111 1111.", "It is ****1111."),
        ("4242-4242-4242-4242, 12 28", "****4242, 12 28"),
        ('{"card": "378282246310005"}', '{"card": "****0005"}'),
        ("Room 12, 5555, 5555, 5555, 4444", "Room 12, ****4444"),
        ("Four two " * 8 + "thanks", "****4242 thanks"),
    ],
)
def test_a_card_keeps_only_its_last_four_digits(text, masked):
    assert mask_cards(text) == masked


@pytest.mark.parametrize("text", ["+1 415 555 0142", "4111111111111112", "2027-03-09 at 19:30"])
def test_other_numbers_stay(text):
    assert mask_cards(text) == text


def test_a_dictated_secret_is_read_as_its_digits():
    assert spoken_digits("It's Four, double seven, 0-9. Twenty three.") == "4770923"
