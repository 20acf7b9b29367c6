import logging

import pytest

from antiphon.realtime.telemetry import logs


@pytest.mark.parametrize("control", ["\n", "\r", "\x1b[2J", "\x85", "\u2028", "\u202e", "\x08"])
def test_nothing_that_is_logged_can_forge_a_line_or_steer_a_terminal(control):
    forged = f"x{control}2027-01-01 ERROR forged"
    fields = {"msg": "tool %s", "args": (forged,), "reason": forged}
    record = logging.makeLogRecord(fields | {"exc_info": (ValueError, ValueError(forged), None)})
    first, *trace = logs._Formatter("text").format(record).split("\n")
    assert first.count("forged") == 2 and all(line.startswith("  ") for line in trace)
    assert all(line.isprintable() for line in (first, *trace))
