"""The one rule for giving a failed transcription, clause or chat request a second try."""

from antiphon.engine.errors import InvalidInput

RETRY_AFTER_S = 0.2
_QUICK_S = 3.0


def worth_retrying(error: Exception, took_s: float) -> bool:
    """Bad input would fail again, and a slow failure has already kept the caller waiting."""
    return not isinstance(error, InvalidInput) and took_s < _QUICK_S
