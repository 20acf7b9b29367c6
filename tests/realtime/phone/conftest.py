import pytest


@pytest.fixture
def ended(caplog):
    """Gives the reason for the end of each call so far."""
    caplog.set_level("INFO")
    return lambda: [r.reason for r in caplog.records if r.message == "call ended"]
