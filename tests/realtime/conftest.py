import logging

import pytest


@pytest.fixture(autouse=True)
def no_unexpected_traceback(request, caplog):
    """Whatever a client does, the server logs no error. Tests that break a stage say so."""
    yield
    if "expect_errors" not in request.fixturenames:
        records = caplog.get_records("call")
        assert not [caplog.handler.format(r) for r in records if r.levelno >= logging.ERROR]


@pytest.fixture
def expect_errors():
    pass
