import pytest

from antiphon.engine.turns.voicemail import is_recorded


@pytest.mark.parametrize(
    ("text", "recorded"),
    [
        ("We're out. Please leave a message.", True),
        ("Bitte sprechen Sie nach dem Signalton.", True),
        ("Laissez-moi un message.", True),
        ("Hello, accounts department.", False),
        ("She's not available right now.", False),
        ("He's out, would you like to leave a message?", False),
    ],
)
def test_what_only_a_recording_says(text, recorded):
    assert is_recorded(text) == recorded
