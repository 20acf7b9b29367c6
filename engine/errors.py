"""Failures that carry a message fit to show to a user."""


class SetupError(Exception):
    """A model cannot be loaded. The message says what mends it."""


class InvalidInput(ValueError):
    """Audio, text or options that a stage cannot take. The message names the cause."""


class StageError(Exception):
    """A stage failed while working. The message holds no caller data and no secrets."""
