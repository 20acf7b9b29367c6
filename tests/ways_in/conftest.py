from tests.wire.conftest import expect_errors, no_unexpected_traceback

__all__ = ["expect_errors", "no_unexpected_traceback"]
